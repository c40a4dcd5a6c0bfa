"""The PyInstaller spec for the app. It freezes the predictor package that is installed with PyInstaller.

Its arguments are the model's GGUF file, then the licence of any C runtime that the kernels were linked with.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from predictor.language.language import list_language_codes

spec_directory = Path(SPECPATH)
sys.path.insert(0, SPECPATH)
import licences

model_path, *runtime_licenses = sys.argv[1:]

# The data files that lexicons are built from, by package. Only the supported languages' files are bundled.
WORD_LIST_PATTERNS = {
    "spylls": "hunspell/data/{code}/*",
    "spellchecker": "resources/{code}.*",
    "simplemma": "strategies/dictionaries/data/{code}.*",
    "wordfreq": "data/large_{code}.*",
}
# Optional imports of the dependencies, which the app does not use.
EXCLUDED_MODULES = ["_pytest", "hf_xet", "hypothesis", "pygments", "pytest", "readline", "setuptools", "tkinter"]
# Libraries that every supported operating system provides.
SYSTEM_LIBRARY_PATTERN = re.compile(r"api-ms-win-.*|ucrtbase\.dll|libstdc\+\+\.so.*|libgcc_s\.so.*")

word_lists = [
    data
    for package, pattern in WORD_LIST_PATTERNS.items()
    for data in collect_data_files(package, includes=[pattern.format(code=code) for code in list_language_codes()])
]
analysis = Analysis(
    [spec_directory / "start.py"],
    hiddenimports=[*collect_submodules("predictor"), *WORD_LIST_PATTERNS],
    datas=[
        (model_path, "predictor/models"),
        *collect_data_files("predictor"),  # includes language/data/ and serve/page/
        *copy_metadata("predictor"),
        *word_lists,
    ],
    excludes=EXCLUDED_MODULES,
    module_collection_mode={"predictor": "pyz+py"},  # cache keys depend on the source files
)
binaries = [entry for entry in analysis.binaries if not SYSTEM_LIBRARY_PATTERN.fullmatch(entry[0])]
word_list_paths = {source for source, _ in word_lists}  # PyInstaller's own hooks collect every language
datas = [
    entry
    for entry in analysis.datas
    if Path(entry[0]).parts[0] not in WORD_LIST_PATTERNS or entry[1] in word_list_paths
]
module_archive = PYZ(analysis.pure)
executables = [
    EXE(module_archive, analysis.scripts, exclude_binaries=True, name=name, upx=False)
    for name in ("predictor", "predictor-worker")
]
COLLECT(*executables, binaries, datas, name="predictor", upx=False)

app_directory = Path(DISTPATH, "predictor")
if sys.platform == "linux":  # only Python's own libraries: stripping breaks those that auditwheel patched
    for library in [*app_directory.glob("*/libpython*"), *app_directory.glob("*/python3*/lib-dynload/*.so")]:
        subprocess.run(["strip", "--strip-debug", library], check=True)
shutil.copy(spec_directory / "README.txt", app_directory)
source_paths = {Path(source) for _, source, _ in [*analysis.pure, *analysis.scripts, *binaries, *datas]}
# No package manager owns these: the app's scripts, PyInstaller's generated files, and the model.
exempt_paths = (spec_directory, Path(workpath).resolve(), Path(model_path).resolve())
licences.write_licenses(
    app_directory / "licences",
    [
        path
        for path in source_paths
        if path.is_absolute() and not any(map(path.resolve().is_relative_to, exempt_paths))
    ],
    {"C runtime of the kernels": [*map(Path, runtime_licenses)]} if runtime_licenses else {},
)
