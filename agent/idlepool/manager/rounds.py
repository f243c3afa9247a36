"""What the nodes of a parallel job are told of each other as a round begins."""

import hmac

from idlepool.manager.fit import Match
from idlepool.manager.schedd.queue import JobQueue
from idlepool.protocol.channel import Gang


def introductions(queue: JobQueue, matches: list[Match], seed: bytes) -> list[Gang]:
    """By node. Notes the port in node 0, which the caller saves. `seed` is random, and known to nobody else."""
    first = matches[0].job
    digest = hmac.digest(seed, f"{first.id} {first.attempts}".encode(), "sha256")
    running = {job.cluster for jobs in queue.placed.values() for job in jobs}
    leaders = (queue.clusters[cluster].jobs.get(0) for cluster in running)
    taken = {first.gang_port, *(leader.gang_port for leader in leaders if leader)}
    lowest, highest = sorted(matches[0].machine.advert.ports)
    ports = range(lowest, highest + 1)
    start = int.from_bytes(digest[16:]) % len(ports)
    first.gang_port = next((port for port in (*ports[start:], *ports) if port not in taken), ports[start])
    addresses = tuple(machine.advert.address for _, machine, _ in matches)
    return [Gang(node, addresses, digest[:16].hex(), first.gang_port) for node in range(len(matches))]
