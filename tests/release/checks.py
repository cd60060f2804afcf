"""Comparisons that let a later release add to the interface, but not take from it."""

import re
import shlex


def kept(names, released):
    """The released names among `names`, in their present order. It should equal `released`."""
    return [name for name in names if name in released]


def first_missing(released, present):
    """The first of the released items that `present` lacks or has out of order, or None."""
    rest = iter(present)
    return next((item for item in released if item not in rest), None)


class Beginning:
    """Equals any one line that starts with `text`, such as a list of choices that may grow."""

    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return other.startswith(self.text) and "\n" not in other

    def __repr__(self):
        return f"{self.text!r}..."


def converse(guest, steps):
    """Runs `steps` as one script, and checks the errno and the reply of each command among them.

    A step is a line of shell, or a tuple of a command, its errno and its reply. A command may hold
    printf's escapes. Its tuple can end with a launcher for the program that writes it.
    """
    script, expected = [], []
    for step in steps:
        if isinstance(step, str):
            script.append(step)
            continue
        command, errno, reply, *launcher = step
        script.append(f"printf %b {shlex.quote(command)} >/tmp/command; errno=0")
        script.append(f"{' '.join(launcher)} tell </tmp/command || errno=$?; echo errno $errno")
        expected.append((command, errno, reply))
    out = guest.sh("\n".join(script))
    replies = re.findall(r"(.*?)\n?errno (\d+)\n", out, re.DOTALL)
    wrong = [
        f"{command!r} gave {errno} {reply!r}, and the release gave {old_errno} {old_reply!r}"
        for (command, old_errno, old_reply), (reply, errno) in zip(expected, replies, strict=True)
        if (old_errno, old_reply) != (int(errno), reply) or f"{reply}\nerrno" not in out
    ]
    assert not wrong, "\n".join(wrong)
