# Read by bash, as BASH_ENV, before each command. The command's own text is never altered or wrapped.
#
# The command arrives as standard input, and bash opens it as the script /dev/fd/9. Unlike an argument, it
# may then be of any length, and `pkill -f` cannot match the shell itself.
read -r -u "$CLEW_GATE" _ || exit
eval "exec $CLEW_GATE<&-"
exec 9<&0 </dev/null

__clew_report_file=$CLEW_REPORT_FILE
BASH_ENV=$CLEW_USER_BASH_ENV
unset CLEW_GATE CLEW_REPORT_FILE CLEW_USER_BASH_ENV
if [[ -r $BASH_ENV ]]; then . "$BASH_ENV"; else unset BASH_ENV; fi

# Appends the directory, the last command and the last pipeline's statuses, with a NUL after each.
__clew_report() {
    local IFS=' '
    builtin printf '%s\0' "${PWD-}" "$1" "${*:2}" >>"$__clew_report_file" || :
}

# A command may replace the EXIT trap with its own, or `exec` a program, so each move is reported too.
__clew_moved() {
    [[ ${__clew_directory+set} ]] || BASH_ARGV0=bash # $0, which bash sets only once this file has ended
    __clew_directory=${PWD-}
    __clew_report ""
}

# The redirections keep both out of a `set -x` trace, and the argument gives `$_` its value back.
trap '{ __clew_report "$BASH_COMMAND" "${PIPESTATUS[@]}"; } 2>/dev/null' EXIT
trap '{ [[ ${PWD-} == "${__clew_directory-}" ]] || __clew_moved "$_"; } 2>/dev/null' DEBUG
