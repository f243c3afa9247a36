@echo off
rem Usage: compare.bat FIRST SECOND REPORT [SECONDS]
rem Writes the lines that two files share to REPORT, after standing in for SECONDS of real work.
setlocal

rem Watches the clock, because a job has no console for timeout and no network for ping.
rem Wine's clock shows no seconds, but its ping always waits.
set "left=%~4"
if not defined left set left=0
:work
if %left% leq 0 goto compare
set /a left-=1
if "%time:~10,1%"=="" (
    ping -n 2 127.0.0.1 > nul
    goto work
)
set "second=%time:~0,8%"
:tick
if "%time:~0,8%"=="%second%" goto tick
goto work

:compare
set common=0
type nul > "%~3"
for /f "usebackq delims=" %%b in ("%~2") do (
    for /f "usebackq delims=" %%a in ("%~1") do (
        if "%%a"=="%%b" (
            >> "%~3" echo %%b
            set /a common+=1
        )
    )
)
echo %~1 and %~2 have %common% lines in common
>&2 echo compared on %OS%
exit /b 0
