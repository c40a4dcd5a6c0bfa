@echo off
rem "make demo" and "make test" for Windows. They need Python 3.14 or later and the C++ Build Tools.
setlocal
cd /d "%~dp0"
if not defined PYTHON set PYTHON=py

if "%~1"=="demo" (set PACKAGE=.) else if "%~1"=="test" (set PACKAGE=.[dev]) else (
    echo usage: make demo, or make test
    exit /b 2
)
if not exist .venv\Scripts\python.exe "%PYTHON%" -m venv .venv
.venv\Scripts\python.exe -m pip install --quiet --editable "%PACKAGE%"
if errorlevel 1 exit /b 1

if "%~1"=="demo" .venv\Scripts\predictor.exe suggest "Could you open the w"
if "%~1"=="test" .venv\Scripts\python.exe -m pytest
exit /b %errorlevel%
