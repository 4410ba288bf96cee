"""Runs the Flex Template's program, and prints the job that Dataflow would have been sent.

It refuses to run anywhere but in a network namespace that has only loopback.
"""

import json
import runpy
import socket
import sys
from pathlib import Path
from unittest import mock

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("This needs a network namespace with nothing but loopback.")

from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.dataflow.internal import apiclient
from google.cloud.dataflow_v1beta3 import TemplateMetadata

template = Path(__file__).parents[2] / "deploy/dataflow"
metadata = TemplateMetadata.from_json((template / "metadata.json").read_text())
jobs, make_job = [], apiclient.Job


def keep_job(*arguments):
    jobs.append(make_job(*arguments))
    return jobs[-1]


with mock.patch.object(apiclient, "Job", keep_job):
    try:
        runpy.run_path(str(template / "launch.py"))
    except SystemExit as stop:
        if stop.code:
            raise

(job,) = jobs
parts = job.proto_pipeline.components
needed = [
    found for environment in parts.environments.values() for found in environment.dependencies
]
report = {
    "type": job.proto.type_.name,
    "steps": [step.unique_name for step in parts.transforms.values()],
    "requirements": list(job.proto_pipeline.requirements),
    "staged": [api.ArtifactFilePayload.FromString(found.type_payload).path for found in needed],
    "parameters": [parameter.name for parameter in metadata.parameters],
}
print(json.dumps(report))
