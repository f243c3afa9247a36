; The invite is asked for after the files are copied: only then can the pool be asked, and a refusal be put right.

Var AllUsersButton
Var PresetList
Var PresetSummary
Var InviteBox
Var Verdict
Var Outcome

Page custom ShowChoices LeaveChoices
!insertmacro MUI_PAGE_INSTFILES
Page custom ShowInvite LeaveInvite
Page custom ShowDone

!macro BeginPage TITLE SUBTITLE BUTTON
  !insertmacro MUI_HEADER_TEXT "${TITLE}" "${SUBTITLE}"
  GetDlgItem $0 $HWNDPARENT 1
  ${NSD_SetText} $0 "${BUTTON}"
  GetDlgItem $0 $HWNDPARENT 3
  ShowWindow $0 ${SW_HIDE}
  nsDialogs::Create 1018
  Pop $0
!macroend

!macro Text LEFT TOP HEIGHT WORDS
  ${NSD_CreateLabel} ${LEFT} ${TOP} 96% ${HEIGHT} "${WORDS}"
  Pop $0
  ${NSD_AddStyle} $0 ${SS_NOPREFIX}
!macroend

!macro ListPreset NAME TITLE SUMMARY
  ${NSD_CB_AddString} $PresetList "${TITLE}"
  ${If} $Preset == "${NAME}"
    ${NSD_CB_SelectString} $PresetList "${TITLE}"
  ${EndIf}
!macroend

!macro TakePreset NAME TITLE SUMMARY
  ${If} $0 == "${TITLE}"
    StrCpy $Preset "${NAME}"
    StrCpy $1 "${SUMMARY}"
  ${EndIf}
!macroend

Function PresetChanged
  Pop $0
  ${NSD_GetText} $PresetList $0
  StrCpy $Preset ""
  StrCpy $1 "This computer's settings stay as they are."
  !insertmacro EachPreset TakePreset
  ${NSD_SetText} $PresetSummary $1
FunctionEnd

Function ScopeChanged
  Pop $0
  ${NSD_GetState} $AllUsersButton $0
  StrCpy $Scope user
  ${IfThen} $0 = ${BST_CHECKED} ${|} StrCpy $Scope system ${|}
  GetDlgItem $1 $HWNDPARENT 1
  SendMessage $1 ${BCM_SETSHIELD} 0 $0
FunctionEnd

Function ShowChoices
  ${IfThen} $Chosen == yes ${|} Abort ${|}
  ${If} $Upgrading == ""
    !insertmacro BeginPage "Install idlepool" \
      "Lend this computer while you are away. It is yours again when you return." "&Install"
  ${Else}
    !insertmacro BeginPage "Upgrade idlepool" \
      "Version ${VERSION} replaces $Upgrading. This computer keeps its pool and its settings." "&Upgrade"
  ${EndIf}
  ${NSD_CreateRadioButton} 0 0 100% 11u "&Just for me"
  Pop $2
  !insertmacro Text 12u 12u 18u "Starts when you log in. Needs no administrator."
  ${NSD_CreateRadioButton} 0 30u 100% 11u "For &all users"
  Pop $AllUsersButton
  !insertmacro Text 12u 42u 18u "Also works while nobody is logged in. Needs an administrator."
  ${If} $Scope == system
    ${NSD_Check} $AllUsersButton
  ${Else}
    ${NSD_Check} $2
  ${EndIf}
  ${NSD_OnClick} $2 ScopeChanged
  ${NSD_OnClick} $AllUsersButton ScopeChanged

  ${NSD_CreateLabel} 0 72u 100% 10u "&When may jobs run?"
  Pop $0
  ${NSD_CreateDropList} 0 84u 170u 100u ""
  Pop $PresetList
  ReadEnvStr $0 ProgramData
  ReadEnvStr $1 LocalAppData
  ${If} $Upgrading != ""
  ${OrIf} ${FileExists} "$0\idlepool\policy.conf"
  ${OrIf} ${FileExists} "$1\idlepool\policy.conf"
    ${NSD_CB_AddString} $PresetList "As they do now"
    SendMessage $PresetList ${CB_SETCURSEL} 0 0
  ${ElseIf} $Preset == ""
    StrCpy $Preset desktop
  ${EndIf}
  !insertmacro EachPreset ListPreset
  ${NSD_OnChange} $PresetList PresetChanged
  !insertmacro Text 0 102u 20u ""
  StrCpy $PresetSummary $0
  Push 0
  Call PresetChanged
  Push 0
  Call ScopeChanged
  nsDialogs::Show
FunctionEnd

Function LeaveChoices
  Call UseScope
  ${If} $Scope == system
    StrCpy $R0 "/ALLUSERS /CHOSEN"
    ${IfThen} $Preset != "" ${|} StrCpy $R0 "$R0 /PRESET=$Preset" ${|}
    ${IfThen} $Invite != "" ${|} StrCpy $R0 "$R0 /INVITE=$Invite" ${|}
    !insertmacro AsAdministrator $R0
    ${IfThen} ${Errors} ${|} Abort ${|}
  ${EndIf}
  GetDlgItem $0 $HWNDPARENT 1
  SendMessage $0 ${BCM_SETSHIELD} 0 0
FunctionEnd

Function InviteChanged
  Pop $0
  ${NSD_GetText} $InviteBox $1
  GetDlgItem $0 $HWNDPARENT 1
  ${If} $1 == ""
    ${NSD_SetText} $0 "&Skip"
  ${Else}
    ${NSD_SetText} $0 "&Join"
  ${EndIf}
FunctionEnd

Function ShowInvite
  !insertmacro BeginPage "Join a pool" "An invite tells this computer whose jobs to run." ""
  GetDlgItem $0 $HWNDPARENT 2
  EnableWindow $0 0
  StrCpy $1 "You can also join later."
  ${IfThen} $Upgrading != "" ${|} StrCpy $1 "Skip this if the computer is in a pool already." ${|}
  !insertmacro Text 0 0 20u "Paste the invite from the pool's administrator. It starts with idlepool1-$\r$\n$1"
  nsDialogs::CreateControl EDIT ${DEFAULT_STYLES}|${WS_TABSTOP}|${ES_MULTILINE}|${ES_AUTOVSCROLL} \
    ${WS_EX_CLIENTEDGE} 0 24u 100% 54u $Invite
  Pop $InviteBox
  ${NSD_OnChange} $InviteBox InviteChanged
  !insertmacro Text 0 86u 52u ""
  StrCpy $Verdict $0
  SetCtlColors $Verdict B3261E transparent
  Push 0
  Call InviteChanged
  ${NSD_SetFocus} $InviteBox
  nsDialogs::Show
FunctionEnd

!macro Say WORDS
  ShowWindow $Verdict ${SW_HIDE}
  ${NSD_SetText} $Verdict "${WORDS}"
  ShowWindow $Verdict ${SW_SHOW}
  System::Call "user32::RedrawWindow(p $HWNDPARENT, p 0, p 0, i 0x185)"
!macroend

Function LeaveInvite
  ${NSD_GetText} $InviteBox $Invite
  ${If} $Invite == ""
    StrCpy $Outcome "To join a pool later, open idlepool in the Start menu."
    ${IfThen} $Upgrading != "" ${|} StrCpy $Outcome "This computer has kept its pool and its settings." ${|}
    Return
  ${EndIf}
  Call CleanInvite
  ${If} $Said == ""
    SetCtlColors $Verdict 505050 transparent
    !insertmacro Say "Asking the pool..."
    Call InstallAndJoin
    StrCpy $Outcome $Said ; It may say that the manager is not answering yet.
    ${IfThen} $0 == 0 ${|} Return ${|}
  ${EndIf}
  SetCtlColors $Verdict B3261E transparent
  !insertmacro Say $Said
  Abort
FunctionEnd

Function ShowLicences
  Pop $0
  ExecShell open "$INSTDIR\licences"
FunctionEnd

Function ShowDone
  !insertmacro BeginPage "idlepool is running" "It starts by itself from now on." "&Finish"
  GetDlgItem $0 $HWNDPARENT 2
  EnableWindow $0 0
  !insertmacro Text 0 0 30u "Its icon is by the clock, perhaps behind the ^ arrow. Click it to see what this \
    computer is doing, or to pause. The idlepool command works in any new terminal."
  !insertmacro Text 0 32u 80u $Outcome
  ${NSD_CreateLink} 0 -12u 50% 10u "Licences of the software inside"
  Pop $0
  SetCtlColors $0 0B57D0 transparent
  ${NSD_OnClick} $0 ShowLicences
  nsDialogs::Show
FunctionEnd
