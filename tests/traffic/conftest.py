import json

import pytest

from importers import reading
from importers.files import from_bytes
from studio.analysis.run import Run


@pytest.fixture
def read():
    """Reads records, as JSON Lines, without a database. Gives the runs; `.report` is the file's."""

    def read(records):
        reports, content = [], "".join(json.dumps(record) + "\n" for record in records).encode()
        runs = [Run(found.transcript) for found in reading.read([from_bytes("log.jsonl", content)], reports)]
        [read.report] = reports
        return runs

    return read
