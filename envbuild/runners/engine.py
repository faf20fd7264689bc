"""A job in a container of Docker or Podman, here or on another host."""

import shlex
import signal
import subprocess

from envbuild.core.errors import Unknown
from envbuild.core.reference import HUB, Reference
from envbuild.folder.run_settings import GRACE_SECONDS
from envbuild.runners import container, image_files, person
from envbuild.runners.job import TERMINATED, Job, Started, Watch, saving_log
from envbuild.runners.keeping import CONTAINER, keeping_files
from envbuild.runners.location import Location
from envbuild.world.engine import Engine, find_engine
from envbuild.world.processes import Show, stream, unique_name
from envbuild.world.terminal import attached, is_terminal, takes_input


def run(job: Job, location: Location, watch: Watch) -> int:
    engine = engine_at(location, job.engine, job.image)
    job = _prepare(job, engine, watch)
    if watch.show is None:
        return _run_attached(job, engine)
    with engine.container() as name:
        command = container.run_command(job, engine, name, ["--rm"])
        return stream(command, watch.show, deadline=watch.deadline).status


def describe(job: Job, location: Location, progress: Show) -> str:
    engine = engine_at(location, job.engine)
    if not engine.is_local:
        job = keeping_files(job, CONTAINER, dry_run=progress)
    command = container.run_command(container.placed(job, engine), engine, unique_name(), ["--rm", "--interactive"])
    return shlex.join(command) + "\n"


def start(job: Job, location: Location, watch: Watch) -> Started:
    """The container outlives its command, since it holds the log and the exit status."""
    engine = engine_at(location, job.engine, job.image)
    name = unique_name()
    command = container.run_command(_prepare(job, engine, watch), engine, name, ["--detach"])
    done = stream(command, lambda _: None)
    if done.status:
        engine.remove(name)
        raise Unknown("no-engine", f"{engine.name} did not start the job: {done.tail[-600:]}")
    return Started(name, location.text, engine=engine.command[0])


def follow(started: Started, location: Location, watch: Watch) -> int:
    engine = engine_at(location, started.engine)
    subprocess.run([*engine.command, "logs", "--follow", started.name], stdin=subprocess.DEVNULL)
    return _exit_status(started, engine)


def stop(started: Started, location: Location) -> int:
    """The container is removed only once its log is saved."""
    engine = engine_at(location, started.engine)
    earlier = engine.ask("container", "inspect", "--format", "{{.State.Running}}", started.name)
    if "no such container" in earlier.stderr.lower():
        return TERMINATED
    done = engine.ask("stop", started.name)
    if done.returncode:
        raise Unknown("no-engine", f"{engine.name} could not stop {started.name}: {done.stderr.strip()}")
    status = _exit_status(started, engine)
    with saving_log(started.name) as log:
        command = [*engine.command, "logs", started.name]
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
            message = f"{started.name} has stopped. {engine.name} does not give its log, so the container stays."
            raise Unknown("no-engine", message, f"See `{shlex.join(command)}`.")
    engine.remove(started.name)
    was_running = earlier.stdout.strip() == "true"
    return TERMINATED if was_running and not status else status


def _exit_status(started: Started, engine: Engine) -> int:
    done = engine.ask("wait", started.name, seconds=None)
    if done.returncode:
        raise Unknown("no-engine", f"{engine.name} cannot say how {started.name} ended: {done.stderr.strip()}")
    return int(done.stdout)


def engine_at(location: Location, choice: str, image: str = "") -> Engine:
    if location.kind in ("docker", "podman"):
        return find_engine(location.kind, location.remote, to_run=image)
    return find_engine(choice, to_run=image)


def image_id(engine: Engine, job: Job) -> str:
    """The image is built if it is missing and the job says how."""
    details = engine.inspect_once(job.image)
    if details is None and job.build:
        job.build(engine)
        details = engine.inspect(job.image)
    if details is None:
        fix = "Run `envbuild build` there first, or push the image and name it with --image."
        raise Unknown("no-image", f"{engine.name} does not have the image {job.image}.", fix)
    return str(details["Id"]).removeprefix("sha256:")


def _prepare(job: Job, engine: Engine, watch: Watch) -> Job:
    if engine.is_local:
        person.require_sources(job)
    elif job.training:
        job = keeping_files(job, CONTAINER)
        watch.progress("The engine is on another machine, so the project is not mounted and paths are that machine's.")
    if image_files.is_file(job.image):
        watch.progress(f"Loading {job.image}")
        job = job._replace(image=image_files.load_archive(engine, job.image))
    elif not job.published:
        image_id(engine, job)
    elif _names_a_registry(job.image):
        watch.progress(f"Pulling {job.image}")
        pull = stream([*engine.command, "pull", "--quiet", job.image], lambda _: None, deadline=watch.deadline)
        if pull.status and engine.inspect_once(job.image):
            why = pull.tail.rpartition("\n")[2]
            watch.progress(f"The pull failed, so {engine.name}'s own copy runs, which may be older. {why}")
    job = container.placed(job, engine)
    if engine.is_local:
        person.make_mount_points(job.mounts)
    return job


def _names_a_registry(image: str) -> bool:
    reference = Reference.parse(image)
    return reference.host != HUB or not reference.repository.startswith("library/")


def _run_attached(job: Job, engine: Engine) -> int:
    """Signals go through the engine, since a client that holds a terminal does not pass them on."""
    name = unique_name()
    terminal = is_terminal()
    mode = ["--rm"]
    if terminal:
        mode += ["--interactive", "--tty", "--env", "TERM"]
    elif takes_input():
        mode.append("--interactive")
    received = []

    def pass_on(number: int, client: "subprocess.Popen[bytes]") -> None:
        received.append(number)
        if engine.ask("kill", "--signal", signal.Signals(number).name, name).returncode:
            client.terminate()  # the container has not started, or has just ended

    status = attached(container.run_command(job, engine, name, mode), pass_on, own_session=not terminal)
    if received:  # a closed terminal takes the client with it, and the program may still be saving its work
        engine.ask("wait", name, seconds=GRACE_SECONDS)
        engine.remove(name)
    return status
