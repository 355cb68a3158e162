"""Compile sampler/formats/pprof/profile.proto into the descriptor that is shipped beside it.

A descriptor loads in any version of protobuf, which generated code does not.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

FORMATS = Path(__file__).parents[1] / "sampler" / "formats" / "pprof"


def compile_schema() -> bytes:
    with tempfile.NamedTemporaryFile() as output:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{FORMATS}"]
        subprocess.run([*protoc, f"-o{output.name}", "profile.proto"], check=True)
        return FileDescriptorSet.FromString(output.read()).file[0].SerializeToString()


if __name__ == "__main__":
    (FORMATS / "profile.binpb").write_bytes(compile_schema())
