import gc
import sys


def main() -> None:
    # Imports make many objects that live for good, and collecting among them is a quarter of a short command's time.
    gc.disable()
    from risiti import cli

    gc.freeze()
    gc.set_threshold(20_000)  # A batch's rows are freed together, so scanning them often finds nothing.
    gc.enable()
    # While a thread parses a file, the event loop waits this long after each of its system calls. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    cli.main()


if __name__ == "__main__":
    main()
