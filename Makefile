# Needs Python 3.14 or later, a C compiler and make.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard kernels/*.* kernels/*/*.*)

.PHONY: demo test test-arm test-checked lint figures clean FORCE

demo: .venv/built
	$(BIN)/predictor suggest "Could you open the w"

test: .venv/dev
	$(BIN)/pytest

test-arm: build/arm/source | build/arm/python
	scripts/test_arm.sh

# Needs GCC on Linux. Python's own allocator would hide small buffers from the sanitizer.
test-checked: build/checked/source .venv/dev
	PREDICTOR_CHECKED=1 CC=gcc $(BIN)/pip install --quiet --no-deps --target build/checked/site ./$<
	cp -R tests pyproject.toml build/checked/site
	cd build/checked/site && PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		../../../$(BIN)/python -m pytest --capture=sys tests/engine tests/search

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint kernels/*.pxd kernels/*/*.p*
	$(BIN)/mypy

# Takes hours, and resumes if it is interrupted. See docs/evaluation.md.
figures: .venv/built
	$(if $(DATA),,$(error Name the directory of the data files: make figures DATA=DIRECTORY))
	@$(BIN)/python scripts/measure_figures.py "$(DATA)" $(SECTIONS:%=--section %) $(OPTIONS)

clean:
	rm -rf .venv build dist *.egg-info predictor/_kernels/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/built: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch .venv/built $@

# Other builds start from a copy, so that they leave the normal one alone. What compilers made there is
# kept until the kernels change.
build/%/kernels: setup.py $(wildcard kernels/*.* kernels/*/*.*)
	rm -rf build/$*/source
	mkdir -p build/$*/source
	touch $@

build/%/source: build/%/kernels FORCE
	rm -rf build/$*/site
	find $@ -mindepth 1 \( -type d -empty -o -type f ! -name '*.c' ! -name '*.so' ! -name '*.pyd' \) -delete
	tar -c --exclude '*.so' kernels models predictor tests LICENSE README.md pyproject.toml setup.py | tar -xC $@

include scripts/release.mk
