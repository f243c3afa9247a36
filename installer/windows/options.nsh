; The command line. Nothing from it, or from a page, reaches another command line unchecked.

; NSIS cuts every string at 1023 characters, and the command that carries an invite is one.
!define LONGEST_INVITE 800

; Only the letters and digits of an invite count, so the rest is dropped and nothing needs quoting.
; Sets $Said if what is left is too long.
Function CleanInvite
  StrCpy $1 $Invite
  StrCpy $Invite ""
  StrCpy $Said ""
  ${DoWhile} $1 != ""
    StrCpy $2 $1 1
    StrCpy $1 $1 "" 1
    System::Call 'shlwapi::StrSpnW(w r2, w "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") i .r3'
    ${IfThen} $3 = 1 ${|} StrCpy $Invite "$Invite$2" ${|}
  ${Loop}
  StrLen $1 $Invite
  ${If} $1 = 0
    StrCpy $Said "That is not an invite. Ask the pool's administrator for one."
  ${ElseIf} $1 > ${LONGEST_INVITE}
    StrCpy $Said "Setup takes an invite of up to ${LONGEST_INVITE} characters. Give this one to `idlepool install --invite`."
  ${EndIf}
FunctionEnd

!macro AcceptPreset NAME TITLE SUMMARY
  ${IfThen} $R3 == "${NAME}" ${|} StrCpy $Preset "${NAME}" ${|}
!macroend

; One argument, in $R2.
Function ReadOption
  StrCpy $R4 $R2 8
  StrCpy $R3 $R2 "" 8
  ${If} $R2 == /ALLUSERS
    StrCpy $Scope system
  ${ElseIf} $R2 == /CURRENTUSER
    StrCpy $Scope user
  ${ElseIf} $R2 == /FIRSTBOOT
    StrCpy $FirstBoot yes
  ${ElseIf} $R2 == /CHOSEN
    StrCpy $Chosen yes
  ${ElseIf} $R4 == /INVITE=
    StrCpy $Invite $R3
    Call CleanInvite
    ${If} $Said != ""
      !insertmacro GiveUp ${EXIT_BAD_OPTION} $Said
    ${EndIf}
  ${ElseIf} $R4 == /PRESET=
    StrCpy $Preset ""
    !insertmacro EachPreset AcceptPreset
    ${If} $Preset == ""
      !insertmacro GiveUp ${EXIT_BAD_OPTION} "There is no preset called $R3. Choose from ${PRESET_NAMES}."
    ${EndIf}
  ${ElseIf} $R2 == /S
    SetSilent silent
  ${Else}
    !insertmacro GiveUp ${EXIT_BAD_OPTION} \
      "$R2 is not an option. They are /S, /INVITE=..., /PRESET=..., /ALLUSERS, /CURRENTUSER and /FIRSTBOOT."
  ${EndIf}
FunctionEnd

Function ReadOptions
  ; With no word on it, an upgrade stays what it was.
  ReadRegStr $0 HKLM "${ENTRY}" DisplayVersion
  StrCpy $Scope user
  ${IfThen} $0 != "" ${|} StrCpy $Scope system ${|}

  ; Windows splits the line, so that an option inside a quoted value is no option.
  System::Call "kernel32::GetCommandLineW() p .r0"
  System::Call "shell32::CommandLineToArgvW(p r0, *i .R1) p .R0"
  ${DoWhile} $R1 > 1
    IntOp $R1 $R1 - 1
    IntPtrOp $R0 $R0 + ${NSIS_PTR_SIZE}
    System::Call "*$R0(w .R2)"
    Call ReadOption
  ${Loop}
  ${If} $FirstBoot == yes
    ${If} $Invite == ""
    ${OrIf} $Scope != system
    ${OrIfNot} ${Silent}
      !insertmacro GiveUp ${EXIT_BAD_OPTION} "/FIRSTBOOT needs /S, /ALLUSERS and /INVITE=..."
    ${EndIf}
  ${EndIf}
FunctionEnd
