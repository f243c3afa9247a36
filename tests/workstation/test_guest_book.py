import pytest

from idlepool.workstation.guest_book import MAX_BYTES, GuestBook, Visit, read_visits


def visit(number, user="genomics"):
    return Visit(f"{number}.0", user, 1e9 + number, 1800, 4, "finished")


def test_visits_and_hours_outlast_a_restart(tmp_path):
    path = tmp_path / "new" / "book"
    GuestBook(path).record(visit(0))
    GuestBook(path).record(visit(1), visit(2))
    assert read_visits(path) == [visit(2), visit(1), visit(0)]
    assert GuestBook(path).core_hours == 6


def test_the_file_stays_small_and_the_total_stays_whole(tmp_path):
    book = GuestBook(tmp_path / "book")
    for number in range(3000):
        book.record(visit(number, "x" * 100_000 if number % 100 == 50 else "genomics"))
        assert book.path.stat().st_size <= MAX_BYTES
    kept = [each.job for each in read_visits(book.path)]
    assert len(kept) > 300 and kept == [f"{2999 - back}.0" for back in range(len(kept))]
    assert GuestBook(book.path).core_hours == 6000


def test_a_write_torn_at_any_byte_loses_only_itself(tmp_path):
    book = GuestBook(tmp_path / "book")
    book.record(visit(0))
    before = book.path.stat().st_size
    book.record(visit(1, "blåbær"))
    whole = book.path.read_bytes()
    for length in range(before, len(whole)):
        book.path.write_bytes(whole[:length])
        GuestBook(book.path).record(visit(2))
        assert read_visits(book.path) == [visit(2), visit(0)]
        assert GuestBook(book.path).core_hours == 4


@pytest.mark.parametrize("line", [b"\0" * 4096, b'{"format":2,"visit":7}', b'{"format":1,"visit":{"job":"\xff"}}'])
def test_a_line_of_another_format_or_of_none_is_passed_over(tmp_path, line):
    (tmp_path / "book").write_bytes(line)
    GuestBook(tmp_path / "book").record(visit(1))
    assert read_visits(tmp_path / "book") == [visit(1)]


def test_hours_that_could_not_be_written_go_with_the_next_line(tmp_path, caplog):
    book = GuestBook(tmp_path / "book")
    book.path.mkdir()
    book.record(visit(0))
    assert "0.0 is missing" in caplog.text
    book.path.rmdir()
    book.record(visit(1))
    assert GuestBook(book.path).core_hours == 4
