def test_the_revision_changes_with_the_recording(traffic, api):
    before = api.read("/status")
    traffic.remember("ada", "I live in Lisbon", home="User lives in Lisbon")
    after = api.read("/status")
    assert (before["operations"], after["operations"]) == (0, 5)
    assert before["revision"] != after["revision"] == api.read("/status")["revision"]


def test_the_reference_lists_each_endpoint(page):
    page.goto("/api")
    assert "/api/status" in page.locator("h2 code").all_inner_texts()
