; The setup program. It copies the bundle and leaves the rest to `idlepool install`.
; build.nsh is written by the build, and says where everything is.

; The NSIS that its makers build for Windows has only 32-bit stubs, which install a 64-bit program just as well.
!if /FileExists "${NSISDIR}\Stubs\lzma_solid-amd64-unicode"
  Target amd64-unicode
!else
  Target x86-unicode
!endif
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
!include build.nsh

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include nsDialogs.nsh
!include WinVer.nsh

Name idlepool
ShowInstDetails nevershow
ShowUninstDetails nevershow
BrandingText "idlepool ${VERSION}"
VIProductVersion "${NUMERIC_VERSION}"
VIAddVersionKey ProductName idlepool
VIAddVersionKey FileDescription "idlepool Setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright ""

!define ENTRY "Software\Microsoft\Windows\CurrentVersion\Uninstall\idlepool"
!define BUNDLED "--run-module idlepool.app.install.windows.bundled"
!define EXIT_BAD_OPTION 3
!define EXIT_NOT_JOINED 4
!define EXIT_FAILED 5
!define EXIT_NEEDS_ADMINISTRATOR 740

Var Scope ; user or system
Var Upgrading
Var Invite
Var Preset
Var FirstBoot
Var Chosen ; the first page was answered before this copy was elevated
Var Said ; by the last command

!include running.nsh
!include options.nsh

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!include wizard.nsh
!include uninstall.nsh
!insertmacro MUI_LANGUAGE English

Function .onInit
  SetRegView 64
  ${IfNot} ${AtLeastWin10}
    !insertmacro GiveUp ${EXIT_FAILED} "idlepool needs Windows 10 or later."
  ${EndIf}
  Call ReadOptions
  Call UseScope
  ${If} ${Silent}
  ${AndIf} $Scope == system
    !insertmacro AsAdministrator ""
  ${EndIf}
FunctionEnd

; The folder is not a choice: a service must not run from one that users can write to.
Function UseScope
  ${If} $Scope == system
    SetShellVarContext all
    StrCpy $INSTDIR "$PROGRAMFILES64\idlepool"
  ${Else}
    SetShellVarContext current
    StrCpy $INSTDIR "$LOCALAPPDATA\Programs\idlepool"
  ${EndIf}
  ReadRegStr $Upgrading SHCTX "${ENTRY}" DisplayVersion
FunctionEnd

; Takes more options on the stack. $0 is the exit code.
Function Install
  Pop $1
  ${IfThen} $Scope == system ${|} StrCpy $1 "--system $1" ${|}
  ${IfThen} $Preset != "" ${|} StrCpy $1 "--preset $Preset $1" ${|}
  !insertmacro Idlepool "install $1"
FunctionEnd

Function InstallAndJoin
  ${If} $FirstBoot == yes
    Push "--at-first-boot --invite $Invite"
  ${Else}
    Push "--invite $Invite"
  ${EndIf}
  Call Install
FunctionEnd

Function CopyProgram
  ${If} ${FileExists} "$INSTDIR\idlepool.exe"
    DetailPrint "Sending jobs away and stopping idlepool..."
    ; A damaged copy cannot stop itself, and must still be replaceable.
    !insertmacro Idlepool "${BUNDLED} stop $Scope"
  ${EndIf}
  !insertmacro RemoveProgram
  SetOutPath $INSTDIR
  ClearErrors
  File /r "${BUNDLE_FILES}"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  ${If} ${Errors}
    !insertmacro GiveUp ${EXIT_FAILED} "Not every file could be written to $INSTDIR."
  ${EndIf}
FunctionEnd

Function Register
  CreateShortcut "$SMPROGRAMS\idlepool.lnk" "$INSTDIR\idlepoolw.exe" window "$INSTDIR\uninstall.exe" 0 \
    SW_SHOWNORMAL "" "See what this computer does while you are away"
  WriteRegStr SHCTX "${ENTRY}" DisplayName idlepool
  WriteRegStr SHCTX "${ENTRY}" DisplayVersion "${VERSION}"
  WriteRegStr SHCTX "${ENTRY}" DisplayIcon "$INSTDIR\uninstall.exe"
  WriteRegStr SHCTX "${ENTRY}" InstallLocation $INSTDIR
  WriteRegStr SHCTX "${ENTRY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr SHCTX "${ENTRY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD SHCTX "${ENTRY}" EstimatedSize ${KIBIBYTES}
  WriteRegDWORD SHCTX "${ENTRY}" NoModify 1
  WriteRegDWORD SHCTX "${ENTRY}" NoRepair 1
FunctionEnd

Section
  SetAutoClose true
  Call CopyProgram
  Call Register
  DetailPrint "Starting idlepool..."
  !insertmacro Idlepool "${BUNDLED} settle $Scope"
  !insertmacro GiveUpOnFailure

  StrCpy $R0 ""
  ${If} ${Silent}
  ${AndIf} $Invite != ""
    Call InstallAndJoin
    ${IfThen} $0 == 0 ${|} Return ${|}
    StrCpy $R0 "Installed, but not in the pool. $Said"
  ${EndIf}
  ; Also after a refusal, so that a stale invite in an upgrade does not leave the machine stopped.
  ${If} $FirstBoot == yes
  ${AndIf} $R0 != ""
    !insertmacro GiveUp ${EXIT_NOT_JOINED} $R0
  ${EndIf}
  Push ""
  Call Install
  !insertmacro GiveUpOnFailure
  ${If} $R0 != ""
    !insertmacro GiveUp ${EXIT_NOT_JOINED} $R0
  ${EndIf}
SectionEnd
