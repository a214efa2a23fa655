# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The other ways to nohca: pip with a git URL, the container recipe, the workflows, and the RPM spec."""

import hashlib
import shutil
import subprocess
import tarfile

import conda
import debian
from nohca_lab import bootstrap
from nohca_lab.cache import CACHE, CHECKOUT


def shell(script, directory):
    result = subprocess.run(["bash", "-ec", script], cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True)
    assert result.returncode == 0, result.stdout[-10000:]
    return result.stdout


def repository(path):
    """Of the files as they are now, committed or not."""
    shutil.copytree(CHECKOUT, path, ignore=shutil.ignore_patterns("build", ".git", "__pycache__"))
    shell("git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test", path)
    return path


def test_pip_installs_from_a_git_url(tmp_path):
    origin = repository(tmp_path / "origin")
    shell(f"python3 -m venv venv; venv/bin/pip install --no-index git+file://{origin}", tmp_path)
    script = f"/mnt/venv/bin/nohca run -- {debian.RPING}"
    output = debian.as_nobody(debian.layers("trixie"), script, venv=tmp_path / "venv")
    assert debian.pings(output) == 3


def digests(directory):
    with tarfile.open(*directory.glob("nohca-*.tar.gz")) as archive:
        return {member.name: hashlib.sha256(archive.extractfile(member).read()).hexdigest() for member in archive}


def test_the_container_recipe_builds_the_very_same_archive(dist, tmp_path):
    """It has no compiler cache, and another root. Bare roots stand in for Debian's images."""
    storage = CACHE / "containers"
    output = shell(f"""
        buildah() {{ command buildah --root {storage} --runroot {tmp_path}/run --storage-driver vfs "$@"; }}
        trap 'rm -rf {storage}' EXIT
        export BUILDAH_ISOLATION=chroot
        limits="--ulimit nofile=1024:1024 --ulimit nproc=4096:4096"
        image() {{ made=$(buildah from scratch); buildah add -q $made $2 /; buildah commit -q --rm $made $1; }}
        image debian:12 {bootstrap.bare("bookworm")[0]}
        image debian:13 {bootstrap.bare("trixie")[0]}
        (cd {CHECKOUT}; buildah build $limits --pull=never -f examples/ci/Containerfile -t with-nohca .)
        made=$(buildah from $limits --pull=never with-nohca)
        buildah run --user nobody $made nohca run ibv_devinfo
        cp $(buildah mount $made)/usr/src/nohca-dist/* .
    """, tmp_path)
    assert "PORT_ACTIVE" in output and "libibverbs: Warning" not in output
    assert digests(tmp_path) == digests(dist)
    assert len(files := [*dist.glob("nohca-*")]) == 2
    assert all(file.read_bytes() == (tmp_path / file.name).read_bytes() for file in files)


def test_actionlint_accepts_the_action_and_the_workflows(tmp_path):
    shell(f"""
        git init -q; mkdir -p .github/workflows third_party/nohca
        cp {CHECKOUT}/examples/github-actions.yml {CHECKOUT}/examples/ci/workflow.yml .github/workflows
        cp {CHECKOUT}/action.yml third_party/nohca
        {conda.prefix("actionlint")}/bin/actionlint
        # It does read the action.
        sed -i s/^outputs:/outputz:/ third_party/nohca/action.yml
        if {conda.prefix("actionlint")}/bin/actionlint; then exit 1; fi
    """, tmp_path)


def test_the_rpm_spec_builds_packages_that_work(tmp_path):
    """With Debian's rpm and libraries, so the names of Fedora's packages go unchecked."""
    origin = repository(tmp_path / "origin")
    output = shell(f"""
        mkdir SOURCES; cd SOURCES
        git -C {origin} archive --prefix=nohca-0.1.0/ -o $PWD/nohca-0.1.0.tar.gz HEAD
        apt-get source -qq --download-only --tar-only rdma-core
        release=$(dpkg-query -Wf '${{source:Upstream-Version}}' libibverbs-dev)
        mv rdma-core_*.orig.tar.gz rdma-core-$release.tar.gz
        cd ..
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache CXXFLAGS=-Wp,-D_GLIBCXX_ASSERTIONS
        rpmbuild -bb --quiet --nodeps -D "_topdir $PWD" -D "rdma_core $release" {CHECKOUT}/packaging/nohca.spec
        for package in RPMS/*/*.rpm; do rpm2cpio $package | cpio -id --quiet; done
        test -e usr/src/nohca-0.1.0/dkms.conf
        usr/bin/nohca run --fabric "$(mktemp -u)" ibv_devinfo
    """, tmp_path)
    assert "PORT_ACTIVE" in output
