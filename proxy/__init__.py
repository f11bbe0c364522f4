"""The relay. It holds users' keys, so it stays small, writes no traffic to a file and parses only what it patches.

Route       a name for one upstream, served under `/NAME/` and optionally at the root of its own port
Connection  a client's socket; `Upstream` is a backend's. Each is a `Side`, and reads `Message`s with llhttp
Passage     joins the two for one request and its response, bytes untouched, as they arrive
Call        the bounded copy made on the way, which ends as a `Capture`
Handover    a queue, bounded in bytes, that feeds captures to the recorder process and restarts it
Patcher     with `--patch`, picks the requests whose body is `Held` until it is whole, and marks those that it changes
Listeners   the bound sockets; `server.serve` runs all of the above on them until it is told to stop

A call on an open connection runs in asyncio's protocol callbacks alone, with no task, future or timer.

HTTPS_PROXY mode is a second way in, which makes the same calls for the same handover.

Interception  its settings: a `Watchlist` of hosts, the `Authority`, the `Onward` proxy, and a client's variables
Interceptor   mitmproxy on the intercepting port. It decrypts the watched hosts and tunnels the rest
Tap           the addon that steers each request and copies it into a `Call`
"""
