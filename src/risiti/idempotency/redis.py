"""Keys in Redis: alone, or in front of another store. Each step is one round trip."""

import asyncio
import math
import time
from typing import Any

from risiti.errors import Unavailable
from risiti.idempotency.processes import PerProcess
from risiti.idempotency.store import Claim, Granted, Store, Taken
from risiti.infra.logs import log

_CONNECTIONS = 32
_ALONE_SECONDS = 5  # With nothing to fall back on, Redis is worth waiting for.
_IN_FRONT_SECONDS = 0.5
_REST_SECONDS = 5  # Redis is skipped this long after a failure, so that a hang delays few requests.
_MARK_MILLISECONDS = 1000  # The longest that a stale mark can delay a retry.
_CACHE_SECONDS = 600  # Most retries come within minutes.
_CACHE_BYTES = 1 << 16

# Leases go by Redis's clock, which all nodes share. ARGV[1] is always the token.
_NOW = "local time = redis.call('TIME') local now = time[1] * 1000 + math.floor(time[2] / 1000)"
_FENCE = "if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end"
_SCRIPTS = {
    "claim": f"""
        local fingerprint, reply, lease = unpack(redis.call('HMGET', KEYS[1], 'fingerprint', 'reply', 'lease'))
        if reply then return fingerprint .. ' ' .. reply end
        {_NOW}
        if fingerprint and (fingerprint ~= ARGV[2] or tonumber(lease) > now) then return fingerprint end
        redis.call('HSET', KEYS[1], 'token', ARGV[1], 'fingerprint', ARGV[2], 'lease', now + ARGV[3])
        redis.call('PEXPIRE', KEYS[1], ARGV[4])
        return fingerprint and 1 or 0""",
    "renew": f"{_FENCE} {_NOW} redis.call('HSET', KEYS[1], 'lease', now + ARGV[2])",
    "finish": f"""{_FENCE}
        redis.call('HSET', KEYS[1], 'token', '', 'reply', ARGV[2])
        return redis.call('PEXPIRE', KEYS[1], ARGV[3])""",
    "lapse": f"{_FENCE} redis.call('HSET', KEYS[1], 'token', '', 'lease', 0)",
    "forget": f"{_FENCE} redis.call('DEL', KEYS[1])",
}


class RedisDown(Unavailable):
    code = "redis-unavailable"

    def __init__(self) -> None:
        super().__init__("Redis cannot be reached. Send the same request again.", retry_after=2)


class _Redis:
    """A client whose every call ends in time, with an answer or with `RedisDown`."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        from redis import RedisError  # It is slow to import, and most installations do without it.
        from redis.asyncio import BlockingConnectionPool, Redis

        limits: dict[str, Any] = {"max_connections": _CONNECTIONS, "timeout": None, "socket_timeout": None}
        self._clients = PerProcess(lambda: Redis.from_pool(BlockingConnectionPool.from_url(url, **limits)))
        self._clients.get()  # This refuses a malformed URL at once, and connects to nothing.
        self._timeout_seconds = timeout_seconds
        self._errors = (RedisError, OSError)

    @property
    def client(self) -> Any:
        return self._clients.get()

    async def answer(self, call: Any) -> Any:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await call
        except self._errors as error:
            raise RedisDown from error


class RedisStore:
    """Redis as the only store. A key is remembered for as long as Redis remembers it."""

    def __init__(self, url: str, prefix: str = "risiti:idempotency:") -> None:
        self._redis = _Redis(url, _ALONE_SECONDS)
        self._scripts = {name: self._redis.client.register_script(text) for name, text in _SCRIPTS.items()}
        self._prefix = prefix

    async def claim(self, claim: Claim) -> Granted | Taken:
        lease, keep = _milliseconds(claim.lease_seconds), _milliseconds(claim.keep_seconds)
        found = await self._run("claim", claim, claim.fingerprint, lease, keep)
        return Granted(resumed=bool(found)) if isinstance(found, int) else _taken(found)

    async def renew(self, claim: Claim) -> None:
        await self._run("renew", claim, _milliseconds(claim.lease_seconds))

    async def finish(self, claim: Claim, reply: bytes) -> bool:
        return bool(await self._run("finish", claim, reply, _milliseconds(claim.keep_seconds)))

    async def release(self, claim: Claim, *, forget: bool) -> None:
        await self._run("forget" if forget else "lapse", claim)

    async def close(self) -> None:
        await self._redis.client.aclose()

    async def _run(self, script: str, claim: Claim, *values: object) -> Any:
        call = self._scripts[script]([self._prefix + claim.slot], [claim.token, *values], self._redis.client)
        return await self._redis.answer(call)


class RedisInFront:
    """A cache that answers repeats for another store. Only that store, `truth`, grants a slot or refuses one.

    Redis holds either a copy of a finished reply, or a brief mark that says "this request is running, so wait".
    """

    def __init__(self, url: str, truth: Store, prefix: str = "risiti:idempotency-cache:") -> None:
        self._redis = _Redis(url, _IN_FRONT_SECONDS)
        self._truth = truth
        self._prefix = prefix
        self._rest_until = 0.0

    async def claim(self, claim: Claim) -> Granted | Taken:
        if held := await self._try("set", claim, claim.fingerprint, nx=True, get=True, px=_MARK_MILLISECONDS):
            cached = _taken(held)
            if cached.fingerprint == claim.fingerprint:
                return cached
        found = await self._truth.claim(claim)
        if not held and isinstance(found, Taken) and not found.is_running(claim):
            await self._try("delete", claim)  # We are not running it, so remove our mark.
        return found

    async def renew(self, claim: Claim) -> None:
        await self._truth.renew(claim)

    async def finish(self, claim: Claim, reply: bytes) -> bool:
        kept = await self._truth.finish(claim, reply)
        if kept and len(reply) <= _CACHE_BYTES:
            lasts = _milliseconds(min(claim.keep_seconds, _CACHE_SECONDS))
            await self._try("set", claim, claim.fingerprint.encode() + b" " + reply, px=lasts)
        else:
            await self._try("delete", claim)
        return kept

    async def release(self, claim: Claim, *, forget: bool) -> None:
        await self._truth.release(claim, forget=forget)
        await self._try("delete", claim)

    async def close(self) -> None:
        await self._redis.client.aclose()
        await self._truth.close()

    async def _try(self, command: str, claim: Claim, *values: object, **options: object) -> Any:
        """Returns None if Redis has no value, or is down."""
        if time.monotonic() < self._rest_until:
            return None
        call = getattr(self._redis.client, command)(self._prefix + claim.slot, *values, **options)
        try:
            return await self._redis.answer(call)
        except RedisDown as error:
            if time.monotonic() >= self._rest_until:
                log.warning("redis_unavailable", error=repr(error.__cause__))
            self._rest_until = time.monotonic() + _REST_SECONDS
            return None


def _taken(held: bytes) -> Taken:
    fingerprint, finished, reply = held.partition(b" ")
    return Taken(fingerprint.decode(), reply if finished else None)


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
