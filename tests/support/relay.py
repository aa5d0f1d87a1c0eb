"""Stands in a shell for a command that the test's own process then starts, since only that one can have it forked.

Its arguments are the descriptor of a socket and then the command. It must start quickly, so it imports next to nothing.
"""

import _socket
import marshal
import os
import sys

result, theirs = os.pipe()
descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (theirs, 0, 1, 2))
order = marshal.dumps((sys.argv[2:], dict(os.environ), os.path.realpath(".")))
_socket.socket(fileno=int(sys.argv[1])).sendmsg([order], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
os.close(theirs)
os._exit(int(os.read(result, 16)))
