from blindrun.client.registry import estimate_end_time


def test_end_time_is_extrapolated_only_once_rate_is_reliable():
    assert estimate_end_time(start_time=100, now=110, sent_bytes=1, total_bytes=1000) == 110
    assert estimate_end_time(start_time=100, now=160, sent_bytes=10, total_bytes=1000) == 6100
