set -- install --system
[ -z "${IDLEPOOL_PRESET:-}" ] || set -- "$@" --preset "$IDLEPOOL_PRESET"
case "${IDLEPOOL_AT_FIRST_BOOT:-no}" in
    1 | yes | true) set -- "$@" --at-first-boot ;;
    0 | no | false) ;;
    *) echo "IDLEPOOL_AT_FIRST_BOOT must be yes or no." >&2; exit 1 ;;
esac
export IDLEPOOL_INVITE  # As an argument, every account could read it.
unset IDLEPOOL_HOME
