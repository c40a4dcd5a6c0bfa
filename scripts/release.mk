# Builds for other systems, and the apps. The Makefile includes this; docs/building.md explains it.
WINDOWS_PYTHON_DIRECTORY := $(CURDIR)/build/windows/python
WINE_PYTHON := WINEPATH='Z:$(WINDOWS_PYTHON_DIRECTORY)/Scripts;Z:$(WINDOWS_PYTHON_DIRECTORY)/Library/bin' \
	$(CURDIR)/scripts/wine.sh $(WINDOWS_PYTHON_DIRECTORY)/python.exe
PIP_INSTALL := -m pip install --quiet --no-warn-script-location
MODEL = "$$($(BIN)/predictor model path)"
WHEEL = "$$(echo $</*.whl)[languages]"
TESTS ?= tests
# An installed wheel is tested in a copy of the project without the package's source.
# The keyboard page's tests are ignored, because they need a browser.
TEST_SUPPORT_PATHS := $(filter-out build dist predictor %.egg-info,$(wildcard *))
PYTEST = -m pytest -rsfE --ignore-glob '*/serve/page' $(TESTS)
PYINSTALLER_REQUIREMENT := "pyinstaller~=6.22"
RUN_PYINSTALLER := -P -m PyInstaller --noconfirm --log-level WARN scripts/app/predictor.spec

.PHONY: app app-windows test-app test-app-windows test-windows test-lowest compile-macos
.PRECIOUS: build/%/kernels build/%/source build/%/wheel

test-windows: build/windows/installed .venv/built
	$(WINE_PYTHON) $(PIP_INSTALL) hypothesis ml_dtypes pytest
	rm -rf build/windows/test && mkdir -p build/windows/test build/windows/home/cache/models
	cp -R $(TEST_SUPPORT_PATHS) build/windows/test
	cp -pu $(MODEL) build/windows/home/cache/models
	cd build/windows/test && PREDICTOR_HOME='Z:$(CURDIR)/build/windows/home' \
		$(WINE_PYTHON) $(PYTEST)

app: build/native/wheel .venv/built | build/native/python
	test -d build/native/venv || build/native/python/bin/python -m venv build/native/venv
	build/native/venv/bin/python $(PIP_INSTALL) --force-reinstall --no-deps $</*.whl
	build/native/venv/bin/python $(PIP_INSTALL) $(WHEEL) $(PYINSTALLER_REQUIREMENT)
	build/native/venv/bin/python $(RUN_PYINSTALLER) --workpath build/native/frozen --distpath dist -- $(MODEL)

app-windows: build/windows/installed .venv/built
	$(WINE_PYTHON) $(PIP_INSTALL) $(PYINSTALLER_REQUIREMENT)
	$(WINE_PYTHON) $(RUN_PYINSTALLER) --workpath build/windows/frozen --distpath build/windows/dist -- $(MODEL) \
		"$$($(BIN)/python -c 'import ziglang; print(*ziglang.__path__)')/lib/libc/mingw/COPYING"
	mkdir -p dist && cd build/windows/dist && \
		$(CURDIR)/$(BIN)/python -m zipfile --create $(CURDIR)/dist/predictor-windows.zip predictor

# Runs a command in a new network namespace, which has only the loopback interface.
OFFLINE := no_proxy=127.0.0.1 unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' offline
test-app: app
	$(OFFLINE) $(BIN)/python scripts/app/check.py dist/predictor

test-app-windows: app-windows
	WINEPREFIX=$(CURDIR)/build/windows/wine wineserver --wait
	$(OFFLINE) $(BIN)/python scripts/app/check.py dist/predictor-windows.zip

compile-macos: build/macos-arm64/wheel build/macos-x86_64/wheel

test-lowest: build/native/wheel | .venv/tools
	$(BIN)/uv venv --quiet --clear build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml --extra languages $</*.whl "hypothesis>=6.179" "ml_dtypes>=0.7" "pytest>=9.2"
	cp -R $(TEST_SUPPORT_PATHS) build/lowest
	cd build/lowest && bin/python $(PYTEST)

.venv/tools: | $(BIN)/pip
	$(BIN)/python $(PIP_INSTALL) "Cython>=3.3" "setuptools>=84" uv "ziglang~=0.17.1"
	touch $@

build/%/wheel: build/%/source | .venv/tools
	scripts/wheel.sh $*

build/windows/wheel: | build/windows/python
build/macos-arm64/wheel: | build/macos-arm64/python
build/macos-x86_64/wheel: | build/macos-x86_64/python

# The target's Python, in the same version as .venv's. For macOS, only the headers are used.
PLATFORM_arm := --platform linux-aarch64
PLATFORM_windows := --platform win-64
PLATFORM_macos-arm64 := --platform osx-arm64 --no-deps
PLATFORM_macos-x86_64 := --platform osx-64 --no-deps
build/%/python: | $(BIN)/pip
	@command -v micromamba >/dev/null || { echo "Install micromamba first: https://mamba.readthedocs.io"; exit 1; }
	CONDA_OVERRIDE_OSX=11.0 micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge $(PLATFORM_$*) \
		"python=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')" \
		|| { rm -rf $@; exit 1; }

build/windows/ready: scripts/set_up_wine.sh | build/windows/python .venv/tools
	$<
	touch $@

build/windows/installed: build/windows/wheel build/windows/ready
	$(WINE_PYTHON) $(PIP_INSTALL) --force-reinstall --no-deps $</*.whl
	$(WINE_PYTHON) $(PIP_INSTALL) $(WHEEL)
