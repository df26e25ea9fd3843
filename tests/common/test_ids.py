import subprocess
import sys

FORKS_TWICE = """
import os
from risiti.common.ids import new_id
for _ in range(2):
    if os.fork() == 0:
        os.write(1, new_id("job")[-12:].encode() + b" ")
        os._exit(0)
    os.wait()
"""


def test_forks_of_one_process_do_not_share_the_random_end_of_their_ids():
    first, second = subprocess.check_output([sys.executable, "-c", FORKS_TWICE]).split()

    assert first != second
