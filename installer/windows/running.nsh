; What the setup program and the uninstaller share: running idlepool, becoming administrator, and failing.

; No shell is involved. Leaves the exit code in $0, and the output in $Said.
!macro Idlepool ARGUMENTS
  nsExec::ExecToStack '"$INSTDIR\idlepool.exe" ${ARGUMENTS}'
  Pop $0
  ${If} $0 == error
    StrCpy $Said "$INSTDIR\idlepool.exe could not be started."
  ${Else}
    Pop $Said
    StrCpy $1 $Said 10
    ${If} $1 == "idlepool: "
      StrCpy $1 $Said 1 10
      System::Call "user32::CharUpperW(w r1 r1)"
      StrCpy $Said $Said "" 11
      StrCpy $Said "$1$Said"
    ${EndIf}
  ${EndIf}
!macroend

!macro GiveUp CODE REASON
  FileOpen $9 "$TEMP\idlepool-setup.log" w
  FileWriteUTF16LE /BOM $9 "${REASON}$\r$\n"
  FileClose $9
  MessageBox MB_ICONSTOP "${REASON}" /SD IDOK
  SetErrorLevel ${CODE}
  Quit
!macroend

!macro GiveUpOnFailure
  ${If} $0 != 0
    !insertmacro GiveUp ${EXIT_FAILED} $Said
  ${EndIf}
!macroend

; Goes on if this is an administrator, or if the person declines: then the error flag is set.
; Otherwise an elevated copy takes over.
!macro AsAdministrator ARGUMENTS
  System::Call "shell32::IsUserAnAdmin() i .r0"
  ClearErrors
  ${If} $0 = 0
    ${If} ${Silent}
      !insertmacro GiveUp ${EXIT_NEEDS_ADMINISTRATOR} "For all users, run this as an administrator."
    ${EndIf}
    !ifdef __UNINSTALL__
      ExecShell runas "$INSTDIR\uninstall.exe" "${ARGUMENTS}"
    !else
      ExecShell runas $EXEPATH "${ARGUMENTS}"
    !endif
    ${IfNot} ${Errors}
      SetErrorLevel 0
      Quit
    ${EndIf}
    SetErrors
  ${EndIf}
!macroend

; A process that has just ended can hold its files for a moment longer.
!macro RemoveProgram
  SetOutPath $TEMP
  SetDetailsPrint none
  ${For} $8 1 20
    RMDir /r "$INSTDIR\_internal"
    Delete "$INSTDIR\idlepool.exe"
    Delete "$INSTDIR\idlepoolw.exe"
    ${IfNot} ${FileExists} "$INSTDIR\_internal"
    ${AndIfNot} ${FileExists} "$INSTDIR\idlepool*.exe"
      ${Break}
    ${EndIf}
    Sleep 250
  ${Next}
  SetDetailsPrint both
!macroend
