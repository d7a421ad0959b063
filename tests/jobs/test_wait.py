import os

from tests import calling
from tests.homes import Service, march


def waited(service, day):
    return calling.called("wait", "--as-of", march(day), "--minutes=0", "--home", service.home)


def test_it_reads_a_few_of_the_newest_files_and_no_history(tmp_path, logs):
    service = Service.new(tmp_path, logs, days=14)
    assert not waited(service, 15).code
    assert len(list(service.home.glob("tables/ingest/*"))) == 4
    for path in service.plays.iterdir():
        os.utime(path, (1, 1709251200))  # too early to hold the day's plays
    assert waited(service, 16).code == 75
    assert len(list(service.home.glob("tables/ingest/*"))) == 4


def test_a_renamed_column_is_for_ingest_to_report_once_the_file_has_settled(tmp_path, logs):
    service = Service.new(tmp_path, logs, days=2)
    service.deliver(3, lambda rows: rows.rename(columns={"track_id": "song"}))
    assert waited(service, 4).code == 75
    for path in service.plays.iterdir():
        os.utime(path, (1, path.stat().st_mtime - 100))
    assert "`ingest` will report" in waited(service, 4).output
