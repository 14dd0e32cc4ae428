# Build from the repository's root: docker build -f cluster/manifests/Dockerfile -t moot .
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

# DeepSpeed and Triton compile kernels at run time. KubeRay's probes call wget, and `ray up` needs rsync.
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential python3-dev python3-venv rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/moot
ENV PATH="/opt/moot/bin:$PATH"
# KubeRay starts Ray from a login shell, which sets its own PATH.
RUN echo 'export PATH="/opt/moot/bin:$PATH"' > /etc/profile.d/moot.sh

COPY . /src
RUN pip install --no-cache-dir "/src[vllm,s3]" && rm -rf /src
WORKDIR /work
