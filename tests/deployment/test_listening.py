"""`listen` between real peers on 127.0.0.1. benchmarks/listening.py kills it under load."""

import multiprocessing
import os
import shutil
import signal
import ssl
import subprocess
import time
from contextlib import contextmanager
from datetime import timedelta
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from cxrgate import InputError
from cxrgate.deployment import listening
from cxrgate.deployment.listening import Listener, Reception
from cxrgate.deployment.sending import Pacs, Tls
from tests.deployment.support import Detector, champion, pacs, write_film, write_films
from tests.support import cxrgate, free_port


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    for name in ("SECONDS_IDLE", "SECONDS_TO_RETRY"):
        monkeypatch.setattr(listening, name, 0.05)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(folder, model, reception=None, *, send_to=None, tls=None, **settings):
    target = send_to and Pacs.at(f"PACS@127.0.0.1:{send_to}", "CXRGATE", tls)
    listener = Listener(folder, model, lambda _: "", pacs=target, dicom=bool(target), **settings)
    reception = Reception("127.0.0.1", free_port(), "CXRGATE", **reception or {})
    (thread := Thread(target=listener.run, args=[reception])).start()
    try:
        until(lambda: "model" in listener._last_said)
        yield reception.port
    finally:
        listener.stop()
        thread.join()


def store(port, paths, *, title="XRAY", tls=None):
    """Echo and send films, and give each one's status, or None if no association is made."""
    entity = AE(title)
    entity.add_requested_context(Verification)
    entity.add_requested_context(uid.ComputedRadiographyImageStorage, uid.ExplicitVRLittleEndian)
    association = entity.associate("127.0.0.1", port, tls_args=tls and (tls, "127.0.0.1"))
    if not association.is_established:
        return None
    assert association.send_c_echo().Status == 0
    statuses = [association.send_c_store(dcmread(path)).get("Status") for path in paths]
    association.release()
    return statuses


def waiting_in(folder):
    return list(folder.glob("films/waiting/*.dcm"))


def delivered_from(folder):
    return len(pd.read_csv(folder / "sent.csv")) if (folder / "sent.csv").exists() else 0


def films_by_version(folder):
    scores = pd.read_csv(folder / "scores.csv").query("finding == 'effusion'")
    return scores.groupby("model_version")["decision"].agg(["size", "count"]).T.to_dict("list")


def test_films_outlast_a_stop_and_an_outage_and_each_is_scored_once(tmp_path):
    films, out, there = write_films(tmp_path, 3).values(), tmp_path / "out", free_port()
    with running(out, lambda: None, send_to=there) as port:
        assert store(port, films) == [0, 0, 0]
        with pytest.raises(InputError, match="Another `cxrgate listen`"):
            Listener(out, lambda: None, lambda _: "").run(Reception("127.0.0.1", 0, "A"))
    assert len(waiting_in(out)) == 3

    model = champion()
    with running(out, lambda: model, send_to=there) as port:
        until(lambda: not waiting_in(out))
        assert store(port, films) == [0, 0, 0]
        with pacs(port=there) as (_, stored):
            until(lambda: delivered_from(out) == 6 and not waiting_in(out))
    assert (model.films_seen, len(stored), len(set(stored))) == (3, 6, 6)
    assert len(pd.read_parquet(out / "scores.parquet")) == 9
    assert len(list(out.glob("films/scored/*"))) == 3

    with running(out, lambda: model, keep=timedelta(0)):
        until(lambda: not list(out.rglob("*.dcm")))
    assert delivered_from(out) == 6


def test_it_follows_the_champion_and_a_shadow_makes_no_call(tmp_path):
    (first, second), out = write_films(tmp_path, 2).values(), tmp_path / "out"
    current, shadow = [champion()], champion(version=9)
    with (
        pacs() as (there, stored),
        running(out, lambda: current[-1], send_to=there, shadow=lambda: shadow) as port,
    ):
        store(port, [first])
        until(lambda: len(stored) == 2)
        current.append(champion(refusal="the model was rolled back"))
        store(port, [second])
        assert len(waiting_in(out)) == 1
        current.append(champion(version=8))
        until(lambda: len(stored) == 4)
    expected = {"models:/demo/7": [1, 1], "models:/demo/8": [1, 1], "models:/demo/9": [2, 0]}
    assert films_by_version(out) == expected


def test_a_stranger_a_huge_film_and_a_full_disk_are_refused(tmp_path, monkeypatch):
    film, out = write_film(tmp_path / "a.dcm"), tmp_path / "out"
    large, huge = (write_film(tmp_path / f"{n}.dcm", np.ones((n, n))) for n in (100, 1000))
    with running(out, lambda: None, {"callers": ["XRAY"], "max_bytes": 9999}) as port:
        assert store(port, [film], title="STRANGER") is None
        assert store(port, [large, huge]) == [0xC000, None]
        with monkeypatch.context() as patch:
            patch.setattr(listening, "ROOM_IN_FILMS", 10**15)
            assert store(port, [film]) == [0xA700]
        assert not waiting_in(out)
        assert store(port, [film]) == [0]


def test_a_film_that_breaks_the_model_holds_up_no_other(tmp_path):
    class Fragile(Detector):
        def predict(self, images):
            if (images.mean(axis=(1, 2)) < 0.3).any():
                raise FloatingPointError("the network's scores are not finite")
            return super().predict(images)

    dark = write_film(tmp_path / "dark.dcm", 4095 * np.random.default_rng(0).random((30, 40)) ** 6)
    out, current = tmp_path / "out", [None]
    with running(out, lambda: current[-1]) as port:
        store(port, [dark, write_film(tmp_path / "a.dcm")])
        current.append(champion(Fragile()))
        until(lambda: not waiting_in(out))
    assert pd.read_csv(out / "rejected.csv")["reason"].tolist() == ["the model failed"]
    assert films_by_version(out) == {"models:/demo/7": [1, 1]}


@pytest.mark.parametrize(
    ("deaths", "scored", "rejected"), [(1, 3, []), (2, 2, ["the decoder crashed"])]
)
def test_a_film_that_kills_the_process_twice_is_set_aside(
    tmp_path, monkeypatch, deaths, scored, rejected
):
    films, out, model = write_films(tmp_path, 3), tmp_path / "out", champion()
    with running(out, lambda: None) as port:
        store(port, films.values())
    culprit, decode = dcmread(films["1"]).SOPInstanceUID, listening.admit_file

    def crash(path, framing):
        if path.name.startswith(f"{culprit}_"):
            os.kill(os.getpid(), signal.SIGKILL)
        return decode(path, framing)

    listener = Listener(out, lambda: model, lambda _: "")
    with monkeypatch.context() as patch:
        patch.setattr(listening, "admit_file", crash)
        for _ in range(deaths):
            process = multiprocessing.get_context("fork").Process(
                target=listener.run, args=[Reception("127.0.0.1", 0, "A")], daemon=True
            )
            process.start()
            process.join(120)
            assert process.exitcode == -signal.SIGKILL

    with running(out, lambda: model):
        until(lambda: not waiting_in(out))
    refusals = pd.read_csv(out / "rejected.csv", dtype=str)
    assert refusals["reason"].tolist() == rejected
    assert set(refusals["image_id"]) <= {culprit}
    assert films_by_version(out) == {"models:/demo/7": [scored, scored]}
    assert len(list(out.glob("films/scored/*"))) == 3


def certificate(folder, name):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    crt, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"
    command = ["openssl", *options.split(), *names, "-out", crt, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return crt, key


def test_tls_in_both_directions_admits_only_the_hospitals_certificate(tmp_path):
    ours, theirs, strangers = (certificate(tmp_path, name) for name in ("us", "pacs", "stranger"))
    us, them, stranger = Tls(theirs[0], *ours), Tls(ours[0], *theirs), Tls(ours[0], *strangers)
    film, model = write_film(tmp_path / "a.dcm"), champion()
    with (
        pacs(tls=them.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))) as (there, stored),
        running(tmp_path / "out", lambda: model, {"tls": us}, send_to=there, tls=us) as port,
    ):
        assert store(port, [film]) is None
        assert store(port, [film], tls=stranger.for_sending()) is None
        assert store(port, [film], tls=them.for_sending()) == [0]
        until(lambda: len(stored) == 2)
    with pytest.raises(InputError, match="TLS cannot be set up"):
        Tls(None, ours[0], theirs[1]).for_sending()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tls", "in"], "TLS needs its files"),
        (["--allow", "A" * 17], "is no AE title"),
        (["--shadow", "folder"], "names no version"),
        ([], "no mlflow.db here"),
    ],
)
def test_a_mistake_stops_the_command_before_it_listens(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        cxrgate("listen", "--model", "models:/a@champion", "--port", 0, "--out", "out", *options)
    assert not list(tmp_path.iterdir())
