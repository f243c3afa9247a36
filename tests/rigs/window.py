"""The real `idlepool window`, worked by real clicks and keys.

Run as a program, this is that command plus a timer that writes down which texts are on the screen, and where.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class OwnersWindow:
    def __init__(self, account, *arguments):
        self._env = account.env
        self._layout = account.folder / "layout.json"
        self._layout.unlink(missing_ok=True)
        with account.log_file.open("ab") as log:
            command = [sys.executable, "-P", __file__, self._layout, "window", *arguments]
            self.process = subprocess.Popen(command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._log = account.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def widgets(self):
        with suppress(FileNotFoundError):
            return json.loads(self._layout.read_text())
        return []

    def texts(self):
        return [widget["text"] for widget in self.widgets() if widget["text"]]

    def wait_for(self, part):
        self._wait(lambda: any(part in text for text in self.texts()), repr(part))

    def find(self, text_or_name):
        def found():
            return next((each for each in self.widgets() if text_or_name in (each["text"], each["name"])), None)

        return self._wait(found, repr(text_or_name))

    def click(self, text_or_name):
        left, top, right, bottom = self.find(text_or_name)["box"]
        self.xdotool("mousemove", (left + right) // 2, (top + bottom) // 2, "click", 1)

    def fill(self, name, text):
        self.click(name)
        self._wait(lambda: self.find(name)["focused"], f"the focus in {name}")
        self.press("ctrl+a", "BackSpace")
        self.xdotool("type", "--delay", 2, "--", text)
        self._wait(lambda: self.find(name)["text"] == text, f"{text!r} in {name}")

    def press(self, *keys):
        self.xdotool("key", *keys)

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self._env, check=True, timeout=30)

    def _wait(self, condition, what):
        from rigs.waiting import wait_until

        return wait_until(condition, lambda: f"{what} among {self.texts()}\n{self._log()}")


def _describe(widget):
    def entry(name, text, left, width, height):
        x, y = widget.winfo_rootx() + left, widget.winfo_rooty()
        focused = str(widget.tk.call("focus")) == str(widget)
        return {"name": name, "text": text, "box": [x, y, x + width, y + height], "focused": focused}

    if not widget.winfo_viewable():
        return
    kind, text = widget.winfo_class(), ""
    if kind in ("TEntry", "TCombobox"):
        text = widget.get()
    elif kind == "Treeview":
        text = "\n".join(" | ".join(map(str, widget.item(row, "values"))) for row in widget.get_children())
    elif kind in ("TLabel", "TButton", "TCheckbutton"):
        text = str(widget.cget("text"))
    elif kind == "TNotebook":
        tabs = {widget.tk.call(widget, "identify", "tab", x, 20): x for x in range(widget.winfo_width(), 0, -10)}
        for index, x in tabs.items():
            if index != "":
                yield entry("tab", widget.tab(index, "text"), x, 20, 40)
    yield entry(widget.winfo_name(), text, 0, widget.winfo_width(), widget.winfo_height())
    for child in widget.children.values():
        yield from _describe(child)


def _run_and_describe(layout):
    import tkinter

    from idlepool.cli import main

    def describe(root):
        layout.with_suffix(".new").write_text(json.dumps(list(_describe(root))))
        os.replace(layout.with_suffix(".new"), layout)
        root.after(50, describe, root)

    def mainloop(root):
        root.wait_visibility()
        # With no window manager, nobody else hands out the focus.
        root.focus_lastfor().focus_force()
        root.after(50, describe, root)
        tkinter.Misc.mainloop(root)

    tkinter.Tk.mainloop = mainloop
    main()


if __name__ == "__main__":
    _run_and_describe(Path(sys.argv.pop(1)))
