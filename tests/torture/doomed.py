"""The real daemon, which sends itself SIGKILL at one step of writing its log.

Arguments: before|during|after, an entry type, how many of those it gets to, and the seconds for which the commit
hangs first, in which whatever fails to wait for it gives itself away.
"""

import os
import signal
import sys
import time

from ledgerd.cli import main
from ledgerd.log.store import Writer

when, entry_type, left, hang_s = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
commit = Writer.commit


def die():
    time.sleep(hang_s)
    os.kill(os.getpid(), signal.SIGKILL)


def doomed_commit(writer, entries, blobs, checkpoint):
    global left
    left -= sum(each.event.entry_type == entry_type for each in entries)
    if left <= 0 and when == "before":
        die()
    if left <= 0 and when == "during":
        writer._db.set_trace_callback(lambda statement: statement == "COMMIT" and die())
    commit(writer, entries, blobs, checkpoint)
    if left <= 0:
        die()


Writer.commit = doomed_commit
sys.argv[1:] = ["serve"]
main()
