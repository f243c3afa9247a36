from idlepool.submitter import forecast
from rigs.submit_folder import SubmitFolder


def _sentence(home, folder, text):
    asked = forecast.Forecast(home)
    asked.begin(SubmitFolder(folder).clusters(text))
    return asked.sentence()


def test_it_tells_of_the_pool_and_is_silent_without_one(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "_PATIENCE_SECONDS", 60)
    pool.workstation("desk")
    home, folder = pool.researcher().home, tmp_path / "sweep"
    fits = _sentence(home, folder, "queue 2")
    too_large = _sentence(home, folder, "request_memory = 900TB\nqueue")
    assert "1" in fits
    assert ("memory" in fits.lower(), "memory" in too_large.lower()) == (False, True)
    assert _sentence(home, folder, "queue request_memory in 100 200") == f"The jobs' needs differ. For 7.0: {fits}"
    assert _sentence(home, folder, "universe = local\nqueue") == ""
    pool.manager.stop()
    assert _sentence(home, folder, "queue") == ""
