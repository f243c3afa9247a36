"""The manager's reserve, on a disk that is really full."""

from contextlib import closing

import pytest

from idlepool.database import DiskFull, open_database, transaction
from idlepool.manager.room import NoRoom, Room
from rigs.small_disks import SmallDisk, own_mounts


@pytest.mark.needs("mounts")
def test_the_queue_can_be_written_on_a_disk_that_keeps_being_filled_and_the_reserve_comes_back(tmp_path):
    def write():
        with transaction(database):
            database.execute("INSERT INTO notes VALUES (zeroblob(100000))")

    (folder := tmp_path / "manager").mkdir()
    with own_mounts():
        disk, room = SmallDisk(tmp_path / "disk", 100, folder), Room(folder)
        with closing(open_database(folder / "queue.sqlite", ["CREATE TABLE notes (text)"])) as database:
            assert not room.review()
            free_mib = disk.free_mib
            for _ in range(20):
                disk.fill()
                with pytest.raises(DiskFull, match="its disk is full"):
                    write()
                room.at_any_cost(write)
            assert database.execute("SELECT count(*) FROM notes").fetchone() == (20,)
            assert room.review()
            with pytest.raises(NoRoom):
                room.require()
            disk.make_room()
            room.require()
            assert not room.review() and disk.free_mib < free_mib
