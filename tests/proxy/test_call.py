from memtap.proxy.call import MAX_BODY_BYTES, MAX_OPEN_BYTES, ORDINARY_BODY_BYTES, BodyCopy

HUGE = bytes(MAX_BODY_BYTES)


def copy_of(*chunks):
    copy = BodyCopy()
    for chunk in chunks:
        copy.add(chunk)
    return copy


def test_a_body_of_just_the_limit_is_whole_and_one_more_byte_cuts_it():
    whole, cut = copy_of(HUGE[:5], HUGE[5:], b""), copy_of(HUGE, b"!")
    assert (whole.overflowed, cut.overflowed) == (False, True)
    assert whole.take() == cut.take() == HUGE


def test_huge_bodies_share_one_allowance_and_leave_ordinary_ones_alone():
    for _ in range(2):  # The second round gets back all that the first took.
        uploads = [copy_of(HUGE) for _ in range(12)]
        ordinary = copy_of(HUGE[:ORDINARY_BODY_BYTES])

        assert [upload.overflowed for upload in uploads] == [False] * 8 + [True] * 4
        assert not ordinary.overflowed
        assert sum(len(upload.take()) for upload in uploads) == MAX_OPEN_BYTES + 12 * ORDINARY_BODY_BYTES


def test_a_copy_that_was_cut_gets_no_hole_when_room_returns():
    others = [copy_of(HUGE) for _ in range(9)]
    copy = copy_of(b"a" * (ORDINARY_BODY_BYTES + 1))
    for other in others:
        other.take()
    copy.add(b"b")
    assert copy.take() == b"a" * ORDINARY_BODY_BYTES
