"""Who can see what. It is the first thing that a new owner reads."""

from idlepool.workstation.window.content import PRIVACY, Content
from idlepool.workstation.window.page import Page


class PrivacyPage(Page):
    def build(self) -> None:
        self._next = "status"
        for heading, text in PRIVACY:
            self.label(self, heading, "Strong").pack(anchor="w")
            self.label(self, text).pack(anchor="w", pady=(self.px(2), self.px(12)))

    def greet(self) -> None:
        def go_on() -> None:
            self.turn_to(self._next)
            button.destroy()

        button = self.button(self, "Continue", go_on, main=True)
        button.pack(side="bottom", anchor="w", pady=(0, self.px(6)))
        button.focus_set()

    def show(self, content: Content) -> None:
        self._next = "status" if content.joined else "pool"
