"""The UI and its JSON API. They run in a process of their own, which holds no user's key and delays no traffic.

Endpoint    one typed function. It answers as JSON under /api, and its signature is its OpenAPI description
Page        a template over an endpoint's JSON, at the same path without /api. So the API lacks nothing of the UI
Site        what an endpoint is given: the recording, confined to the token and still for one request, and the judge
Guard       keeps out every other site that is open in the browser
Gate        who may ask: the holder of a token whose role allows it, wherever tokens are needed. It keeps the access log
Audit       the pages about one answer, as one file
"""
