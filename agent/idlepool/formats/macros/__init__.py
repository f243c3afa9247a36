"""The layer that HTCondor's configuration files and submit files share: lines, macros, `if` and `include`.

    table = MacroTable(environment=os.environ)
    reader = StatementReader(table)
    for statement in reader.read_file(path):        # or reader.read_text(text, "name in messages")
        if isinstance(statement, Macro):            # `name = value`, already in the table; `+X` is `MY.X`
            continue
        if statement.keyword != "queue":            # any other line is a Directive, not yet expanded
            raise statement.not_understood()
        rows = statement.following                  # take Lines from it, and the reader goes on after them
        trace = Trace()
        job = table.overlay({"Process": "0"})       # costs only the names given
        job.value("arguments", trace)               # expanded now; None if not defined
        job.expand(statement.rest, statement.place, trace)
        trace.used, trace.undefined                 # {"arguments", ...}, {"nosuch": Place(file, line)}

Reading is lazy: when a statement is yielded, the table holds exactly what came before it. `table.copy()` keeps that
moment. `table.get(name)` and iteration give each `Macro` as written, with its `Place`; `place.error(cause, fix)` makes
a UserError, which is what every mistake raises. `read_file_text` and `split_lines` serve other line-based files.

Names ignore case and bind late, except that `X = $(X) more` takes the value that X had. An undefined macro expands
to nothing. `$$(...)` and whatever is not a macro, such as `$(date +%s)`, stay as they are. The forms:

    $(name)  $(name:default)  $(name?)  $(DOLLAR)  $ENV(name[:default])  $EVAL(x)
    $INT(x[,format])  $REAL(x[,format])  $STRING(x[,format])  $SUBSTR(name,start[,length])  $CHOICE(index,list)
    $F[fpdnxbqauw](name)  $BASENAME(name[,suffix])  $DIRNAME(name)  $RANDOM_CHOICE(a,b)  $RANDOM_INTEGER(min,max[,step])
"""

from idlepool.formats.macros.lines import MAX_FILE_BYTES, Line, Place, read_file_text, split_lines
from idlepool.formats.macros.statements import Directive, StatementReader
from idlepool.formats.macros.table import MAX_EXPANDED_CHARACTERS, Macro, MacroTable, Trace

__all__ = [
    "MAX_EXPANDED_CHARACTERS",
    "MAX_FILE_BYTES",
    "Directive",
    "Line",
    "Macro",
    "MacroTable",
    "Place",
    "StatementReader",
    "Trace",
    "read_file_text",
    "split_lines",
]
