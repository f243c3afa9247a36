; The uninstaller.

Var Purge
Var PurgeBox

UninstPage custom un.ShowChoices un.LeaveChoices
!insertmacro MUI_UNPAGE_INSTFILES

Function un.onInit
  SetRegView 64
  ClearErrors
  ${GetOptions} $CMDLINE /PURGE $0
  ${IfNot} ${Errors}
    StrCpy $Purge --purge
  ${EndIf}
  ; The folder is about to be deleted, so it must be one that the setup program made.
  ReadRegStr $1 HKLM "${ENTRY}" InstallLocation
  ReadRegStr $2 HKCU "${ENTRY}" InstallLocation
  ${If} $INSTDIR == $1
    StrCpy $Scope system
    SetShellVarContext all
    !insertmacro AsAdministrator ""
    ${IfThen} ${Errors} ${|} Abort ${|}
  ${ElseIf} $INSTDIR == $2
    StrCpy $Scope user
  ${Else}
    !insertmacro GiveUp ${EXIT_FAILED} "idlepool is not installed in $INSTDIR."
  ${EndIf}
FunctionEnd

Function un.ShowChoices
  !insertmacro BeginPage "Uninstall idlepool" "Remove idlepool from this computer." "&Uninstall"
  !insertmacro Text 0 0 24u "Jobs that are running here go back to the pool, and their files are deleted."
  ${NSD_CreateCheckbox} 0 30u 100% 11u "Also &leave the pool and delete my settings"
  Pop $PurgeBox
  ${If} $Purge != ""
    ${NSD_Check} $PurgeBox
  ${EndIf}
  !insertmacro Text 12u 42u 18u "Otherwise a later install carries on where this one stops."
  nsDialogs::Show
FunctionEnd

Function un.LeaveChoices
  ${NSD_GetState} $PurgeBox $0
  StrCpy $Purge ""
  ${IfThen} $0 = ${BST_CHECKED} ${|} StrCpy $Purge --purge ${|}
FunctionEnd

Section Uninstall
  DetailPrint "Sending jobs away and stopping idlepool..."
  SetOutPath $TEMP
  ${If} ${FileExists} "$INSTDIR\idlepool.exe"
    StrCpy $1 $Purge
    ${IfThen} $Scope == system ${|} StrCpy $1 "--system $1" ${|}
    !insertmacro Idlepool "uninstall $1"
    !insertmacro GiveUpOnFailure
    !insertmacro Idlepool "${BUNDLED} withdraw $Scope"
    !insertmacro GiveUpOnFailure
  ${EndIf}
  !insertmacro RemoveProgram
  RMDir /r $INSTDIR
  Delete "$SMPROGRAMS\idlepool.lnk"
  DeleteRegKey SHCTX "${ENTRY}"
SectionEnd
