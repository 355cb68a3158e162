"""Says whom the agent's lookup finds behind connections of each kind, as two users. It must run as root."""

import json
import os
import socket

from stillframe.sampler.agent.http.peers import Peers, UnknownPeer


def user_behind(listening, family, dialled, user, ending):
    with socket.create_server((listening, 0), family=socket.AF_INET6 if ":" in listening else socket.AF_INET) as server:
        os.seteuid(user)
        client = socket.socket(family)
        os.seteuid(0)
        client.connect((dialled, server.getsockname()[1]))
        accepted, address = server.accept()
        with client, accepted:
            ending(client)
            try:
                return Peers(server).user_at(*address[:2])
            except UnknownPeer:
                return None


def findings():
    ways = [
        ("127.0.0.1", socket.AF_INET, "127.0.0.1"),
        ("127.0.0.1", socket.AF_INET6, "::ffff:127.0.0.1"),
        ("::1", socket.AF_INET6, "::1"),
    ]
    endings = {"open": id, "half closed": lambda each: each.shutdown(socket.SHUT_WR), "closed": socket.socket.close}
    return {
        name: [user_behind(*way, user, ending) for way in ways for user in (0, 65534)]
        for name, ending in endings.items()
    }


print(json.dumps(findings()))
