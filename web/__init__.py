"""The UI and its JSON API. They run in a process of their own, which holds no user's key and delays no traffic.

Endpoint    one typed function. It answers as JSON under /api, and its signature is its OpenAPI description
Page        a template over an endpoint's JSON, at the same path without /api. So the API lacks nothing of the UI
Site        what an endpoint is given: the recording, still for the length of one request, and the judge
Guard       who may ask: no other site that is open in the browser
Audit       the pages about one answer, as one file
"""
