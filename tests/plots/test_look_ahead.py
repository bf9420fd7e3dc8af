import threading

from dx12lab.plots.look_ahead import LookAhead


def test_a_right_guess_is_made_once_and_a_wrong_one_is_never_given():
    made, has_made = [], threading.Event()

    def square(number):
        made.append(number)
        has_made.set()
        return number * number

    ahead = LookAhead()
    for guess, asked in ((2, 2), (3, 5)):
        has_made.clear()
        ahead.prepare(guess, square)
        assert has_made.wait(60)
        assert ahead.get(asked, square) == asked * asked
    assert made == [2, 3, 5]
