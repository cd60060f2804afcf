"""Runs scripts as a member of the device's group."""

import shlex

STAT = "pmccount stat -x, -e instructions:u"
# send COMMAND: prints the reply, on a descriptor that stays open.
SEND = """
    exec 3<>/dev/pmccount; echo codes on >&3
    send() { echo "$*" 2>/dev/null >&3 || true; cat <&3; }
"""
OWN = "add $$ owned=1 events=instructions:u"


def as_user(script, user=1000, groups="--groups 77"):
    launcher = f"/usr/bin/setpriv --reuid {user} --regid {user} {groups}"
    return f"{launcher} sh -c {shlex.quote('cd /tmp; ' + script)}"


def replies(guest, *commands, prefix=""):
    script = SEND + prefix + "".join(f"\nsend {command}" for command in commands)
    return guest.sh(as_user(script)).splitlines()


def hold(guest, command, user=1000):
    """Has a member send a command and keep the descriptor. Returns the reply's last word."""
    script = f"{SEND}\nsend {command} >/tmp/ready{user}; exec sleep 1000"
    guest.start(as_user(script, user))
    return guest.sh(f"await '[ -s /tmp/ready{user} ]'; cat /tmp/ready{user}").split()[-1]
