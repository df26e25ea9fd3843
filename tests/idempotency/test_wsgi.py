"""What is particular to WSGI. test_middleware.py has the rules that it shares with ASGI."""

import asyncio
import json
import signal
import sys
import threading
from contextvars import ContextVar
from subprocess import PIPE

import pytest

from risiti.idempotency import RedisStore, WSGIIdempotencyMiddleware
from tests.idempotency.apps import environ_of, serve_wsgi
from tests.support.helpers import ROOT, eventually
from tests.support.processes import environment

TEXT = [("Content-Type", "text/plain")]
CHUNKED = {"CONTENT_LENGTH": None, "HTTP_TRANSFER_ENCODING": "chunked"}


@pytest.fixture
def mount(redis):
    store = RedisStore(redis.url)

    def mount(app, **options):
        return WSGIIdempotencyMiddleware(app, **{"store": store, "caller": lambda request: "one"} | options)

    yield mount
    mount(None).close()


def post(app, *pieces, key="k", **changes):
    return serve_wsgi(app, environ_of(pieces, [("idempotency-key", key)], **changes))


def echo(environ, start_response):
    start_response("201 Created", TEXT)
    return [environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))]


class Streamed:
    """An app whose steps are pieces to give, or exceptions to raise."""

    def __init__(self, *steps):
        self.steps, self.runs, self.closes = steps, 0, 0

    def __call__(self, environ, start_response):
        self.runs += 1
        self.start_response = start_response
        return self

    def __iter__(self):
        self.start_response("200 OK", TEXT)  # A generator starts its reply only when it is first asked for a piece.
        for step in self.steps:
            if not isinstance(step, bytes):
                raise step
            yield step

    def close(self):
        self.closes += 1


def test_a_streamed_reply_is_kept_before_it_is_sent_and_closed_only_after(mount):
    app = mount(streamed := Streamed(b"a", b"", b"b"))

    unsent = app(environ_of([]), lambda status, headers: print)
    assert (post(app).body, streamed.closes) == (b"ab", 0)

    assert b"".join(unsent) == b"ab"
    unsent.close()
    assert (streamed.runs, streamed.closes) == (1, 1)


@pytest.mark.parametrize(("room", "repeat"), [(100, 500), (1, 410)])
def test_a_stream_that_breaks_is_closed_once_and_not_run_again(mount, room, repeat):
    app = mount(streamed := Streamed(b"ab", b"c", ZeroDivisionError), max_reply_bytes=room)

    with pytest.raises(ZeroDivisionError):
        post(app)

    assert (post(app).status, streamed.runs, streamed.closes) == (repeat, 1, 1)


def test_what_is_written_and_what_is_returned_arrive_in_order_wherever_the_room_ends(mount):
    def writing(environ, start_response):
        write = start_response("299 Ours", TEXT)
        write(b"a")
        write(b"b")
        yield b"c"
        write(b"d")
        yield b"e"

    for room in range(6):
        first, again = (post(mount(writing, max_reply_bytes=room), key=str(room)) for _ in range(2))
        assert (first.status, first.body) == (299, b"abcde")
        assert (again.status, again.body == first.body) == ((299, True) if room == 5 else (410, False))


def test_an_app_may_change_its_status_until_it_has_begun_its_body(mount):
    def failing(environ, start_response):
        start_response("200 OK", TEXT)(environ["wsgi.input"].read())
        try:
            raise ZeroDivisionError
        except ZeroDivisionError:
            start_response("400 Bad Request", TEXT, sys.exc_info())
        return [b"sorry"]

    assert post(mount(failing)).status == 400
    with pytest.raises(ZeroDivisionError):
        post(mount(failing), b"begun")
    assert post(mount(failing), b"begun").status == 500


def test_a_body_with_no_length_is_read_only_where_the_server_marks_its_end(mount):
    app, ended = mount(echo), CHUNKED | {"wsgi.input_terminated": True}

    assert post(app, b"a", b"b", **CHUNKED).status == 411
    assert post(app, b"a", b"b", **ended).body == b"ab"
    assert post(app, b"ab", b"the next request", CONTENT_LENGTH="2").headers["idempotent-replayed"]
    assert post(app, b"a", b"c", **ended).status == 422
    assert post(app, b"the next request", key="empty", CONTENT_LENGTH=None).body == b""
    assert post(mount(echo, max_body_bytes=1), b"a", b"b", key="large", **ended).status == 413


def test_a_length_that_is_no_number_and_a_broken_connection_are_refused(mount):
    class Broken:
        def read(self, size):
            raise ConnectionResetError

    statuses = []
    for changes in ({"CONTENT_LENGTH": "-1"}, {"CONTENT_LENGTH": "two"}, {"wsgi.input": Broken()}):
        mount(echo)(environ_of(**changes), lambda status, headers: statuses.append(status))

    assert (statuses, post(mount(echo), b"whole").body) == (["400 Bad Request"] * 3, b"whole")


def test_a_key_holds_a_comma_only_in_quotes_and_belongs_to_where_the_app_is_mounted(mount):
    app = mount(echo)

    assert [post(app, key=key).status for key in ("a,b", '"a","b"', '"a,b"')] == [400, 400, 201]
    assert [post(app, name.encode(), SCRIPT_NAME=name).body for name in ("/v1", "/v2")] == [b"/v1", b"/v2"]


def test_the_app_and_the_options_run_on_the_servers_thread_in_its_context(mount):
    trail, seen = ContextVar("trail", default=""), set()

    def noting(name, gives=None):
        seen.add(threading.current_thread())
        trail.set(f"{trail.get()} {name}")
        return gives

    def app(environ, start_response):
        try:
            start_response("200 OK", TEXT)
            yield noting("app", b"a")
            yield b"never asked for"
        finally:
            noting("close")

    wrapped = mount(app, caller=lambda request: noting("caller", 7), max_reply_bytes=0)
    wrapped(environ_of([]), lambda status, headers: print).close()
    post(mount(app, caller=lambda request: 7, check_replay=lambda request, reply: noting("replay")))

    assert (trail.get(), seen) == (" caller app close replay", {threading.current_thread()})


def test_a_key_that_is_granted_after_a_signal_ended_the_wait_is_given_back(mount, redis):
    server, has_left = threading.get_ident(), threading.Event()

    class Interrupted(RedisStore):
        async def claim(self, claim):
            granted = await super().claim(claim)
            await eventually(lambda: sys._current_frames()[server].f_code.co_name == "wait")
            signal.pthread_kill(server, signal.SIGUSR1)
            await eventually(has_left.is_set)
            return granted

    app = mount(echo, store=Interrupted(redis.url), lease_seconds=600)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        post(app, b"a")
    signal.signal(signal.SIGUSR1, before)
    has_left.set()

    assert post(mount(echo), b"a").body == b"a"
    app.close()


async def test_workers_that_were_forked_before_and_after_first_use_run_each_request_once(database_url, redis):
    script = ROOT / "tests" / "idempotency" / "preloaded.py"
    command = [sys.executable, script, database_url, redis.url]
    process = await asyncio.create_subprocess_exec(*command, env=environment(), stdout=PIPE, stderr=PIPE)
    out, errors = await process.communicate()

    assert (process.returncode, errors) == (0, b""), errors.decode()
    replies = [json.loads(line) for line in out.splitlines()]
    assert len(replies) == 2 * (3 + 1 + 3 + 1) and {status for _, status, _, _ in replies} == {201}
    assert len({(key, body) for key, _, body, _ in replies}) == 2 * 4
    assert sum(not is_replay for _, _, _, is_replay in replies) == 2 * 4
