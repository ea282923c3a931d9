from beacon.providers.width import Width


def after_a_round(width, latency, now=0):
    for _ in range(width.requests):
        width.note_answer(latency, now)
    return width.requests


def test_a_slow_provider_earns_more_requests_a_step_at_a_time_up_to_the_limit():
    width = Width(400)
    assert [after_a_round(width, 0.1) for _ in range(4)] == [128, 400, 400, 400]


def test_answers_that_queued_earn_nothing_while_a_quick_one_is_remembered():
    width = Width(500)
    width.note_answer(0.001, 0.1)
    assert [after_a_round(width, 0.1, now) for now in (0.5, 1.5, 3)] == [32, 32, 128]


def test_a_provider_that_is_quick_again_goes_back_to_few():
    width = Width(500)
    assert after_a_round(width, 0.1) == 128
    width.note_answer(0.001, 0)
    assert width.requests == 32
