"""A small detector with any standing, films that can be filed, and a PACS on 127.0.0.1."""

from contextlib import contextmanager

import numpy as np
from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, evt

from cxrgate import ModelOutput
from cxrgate.deployment.calls import ModelSource, Permission, RegisteredModel
from cxrgate.deployment.outputs import score_into
from cxrgate.deployment.record import ResultRecord
from cxrgate.deployment.sending import Pacs, send_outbox
from tests.support import write_dicom

BOX = np.array([8, 32, 28, 56])
APPROVED = {"findings": ("effusion", "fracture"), "localised": ("effusion", "fracture")}


class Detector:
    """It always finds an effusion and a mass, and never a fracture."""

    findings, size = ("effusion", "mass", "fracture"), 64
    thresholds = dict.fromkeys(findings, 0.5)

    def __init__(self):
        self.films_seen = 0

    def predict(self, images):
        self.films_seen += len(images)
        boxes = [[*BOX, 0.9, 0], [1, 1, 9, 9, 0.9, 1], [40, 4, 50, 9, 0.2, 2]]
        return ModelOutput([[0.9, 0.9, 0.2]] * len(images), [boxes] * len(images))


class SuspiciousGuard:
    def marks(self, films):
        return np.ones(len(films), bool)


def champion(model=None, *, version=7, guard=None, **approved):
    approval = Permission(**APPROVED | approved)
    source = ModelSource(f"models:/demo/{version}", "0" * 64)
    return RegisteredModel(model or Detector(), source, lambda: approval, guard)


def write_film(path, stored=None, **tags):
    uids = {f"{level}InstanceUID": uid.generate_uid() for level in ("Study", "Series")}
    filing = {"PatientID": "0417", "AccessionNumber": "A1", "StudyDate": "20260302"}
    return write_dicom(path, stored, **uids | filing | tags)


def write_films(folder, count):
    return {f"{number}": write_film(folder / f"{number}.dcm") for number in range(count)}


def score(films, folder, model=None, *, dicom=True, overlays=False):
    with ResultRecord.open(folder) as record:
        return score_into(record, model or champion(), films, overlays=overlays, dicom=dicom)


def send(folder, port, tls=None):
    with ResultRecord.open(folder) as record:
        pacs = Pacs.at(f"PACS@127.0.0.1:{port}", "CXRGATE", tls)
        return send_outbox(record, pacs, lambda source: "").conclusion(folder)


@contextmanager
def pacs(answer=lambda name: 0, *, port=0, tls=None):
    """Give its port, and the UIDs that it has stored. `answer` gives a status, or None to abort."""
    stored = []

    def store(event):
        if (status := answer(name := event.request.AffectedSOPInstanceUID)) is None:
            event.assoc.abort()
        else:
            stored.append(name)
        return status or 0

    entity = AE("PACS")
    entity.supported_contexts = AllStoragePresentationContexts
    server = entity.start_server(("127.0.0.1", port), False, tls, [(evt.EVT_C_STORE, store)])
    try:
        yield server.server_address[1], stored
    finally:
        entity.shutdown()
