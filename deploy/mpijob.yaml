# A job for Kubeflow's MPI operator. Push an image from deploy/Dockerfile, and name it in the two places below.
#
# `ranktor run` turns the eviction of the launcher into a request to save. After the loss of a rank the launcher fails and
# is started again, and the program resumes from its checkpoint.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: heat-checkpoints
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: heat
spec:
  mpiImplementation: OpenMPI
  slotsPerWorker: 2
  sshAuthMountPath: /home/ranktor/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 100
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          securityContext: {runAsUser: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          # The job has this long to save.
          terminationGracePeriodSeconds: 300
          containers:
            - name: launcher
              image: ranktor
              # A job that has saved and stopped ends with 0, which would count as done. So the shell fails after a signal.
              command:
                - sh
                - -c
                - |
                  trap 'kill "$!"; wait "$!"; exit 75' TERM
                  ranktor run --restarts 0 -o--hostfile -o/etc/mpi/hostfile -o--bind-to -onone -o--wdir -o/work -- "$@" &
                  wait "$!"
                - launcher
              args: [heat, --size, 384x384x384, --steps, "100000", --checkpoint, heat, --every, "2000"]
              env:
                - {name: RANKTOR_STALL_TIMEOUT, value: 5min}
                # The operator sets only Open MPI 4's variables, for this and for the file of hosts.
                - {name: PRTE_MCA_prte_keep_fqdn_hostnames, value: "true"}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    Worker:
      replicas: 3
      restartPolicy: OnFailure
      template:
        spec:
          # The volume belongs to root unless it is given to the user's group.
          securityContext: {runAsUser: 10001, fsGroup: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: worker
              image: ranktor
              command: [/usr/sbin/sshd, -D, -e]
              readinessProbe:
                tcpSocket: {port: 2222}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              resources:
                limits: {cpu: 2, memory: 2Gi}
              volumeMounts:
                - {name: checkpoints, mountPath: /work}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: checkpoints
              persistentVolumeClaim: {claimName: heat-checkpoints}
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 256Mi}
---
# MPI's traffic is neither authenticated nor encrypted, so only the job's own pods may reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: heat
spec:
  podSelector:
    matchLabels: {training.kubeflow.org/job-name: heat}
  ingress:
    - from:
        - podSelector:
            matchLabels: {training.kubeflow.org/job-name: heat}
