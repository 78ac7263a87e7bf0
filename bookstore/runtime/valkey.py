"""The managed Valkey server. It persists nothing, because PostgreSQL is the source of truth."""

import redis

from bookstore.runtime.data_directory import DataDirectory
from bookstore.runtime.programs import get_program_path
from bookstore.runtime.supervisor import LaunchSpec


def build_launch_spec(data_dir: DataDirectory, port: int) -> LaunchSpec:
    # In a file, since every user of the machine can read a command line.
    config = data_dir.write(
        "valkey.conf",
        f'bind 127.0.0.1\nport {port}\nrequirepass {data_dir.secrets["valkey"]}\nsave ""\n',
    )
    command = [get_program_path("valkey", "valkey-server"), str(config)]
    return LaunchSpec(command, {}, popen_options={"cwd": data_dir.ensure_directory("run")})


def is_ready(url: str) -> bool:
    try:
        with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5) as client:
            return bool(client.ping())
    except redis.RedisError, ValueError:
        return False
