# Dask's settings for running mlseg on a batch queue; see docs/cluster.md. Copy this file to ~/.config/dask/.
# A job is one process of four threads, which share one copy of the model and graph.
jobqueue:
  slurm: &job
    name: mlseg
    cores: 4
    processes: 1
    memory: 8 GiB
    walltime: "04:00:00"
    queue: null
    interface: null # such as ib0
    log-directory: dask-logs
    job-script-prologue: ["export OPENBLAS_NUM_THREADS=1"]
  pbs: *job
  sge:
    <<: *job
    resource-spec: h_vmem=2G # for each slot
    job-extra-directives: ["-pe smp 4"] # your site's parallel environment
  lsf:
    <<: *job
    walltime: "04:00"
    use-stdin: true

# Whoever can reach an open scheduler can run code as you. So every connection must show this certificate.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: &certificate /SHARED/dask/cert.pem
      scheduler: &identity
        cert: *certificate
        key: /SHARED/dask/key.pem
      worker: *identity
      client: *identity
