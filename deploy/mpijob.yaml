# A job for Kubeflow's MPI operator. Push an image from deploy/Dockerfile, and name it in the two places below.
#
# After the loss of a worker the launcher fails and is started again, and the program resumes from its checkpoint.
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
    backoffLimit: 6
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          securityContext: {runAsUser: 10001, runAsNonRoot: true}
          containers:
            - name: launcher
              image: ranktor
              command: [mpirun, --bind-to, none, --wdir, /work, -x, RANKTOR_STALL_TIMEOUT=5min]
              args: [heat, --size, 384x384x384, --steps, "100000", --checkpoint, heat, --every, "2000"]
    Worker:
      replicas: 3
      restartPolicy: Always
      template:
        spec:
          securityContext: {runAsUser: 10001, runAsNonRoot: true}
          containers:
            - name: worker
              image: ranktor
              command: [/usr/sbin/sshd, -D, -e]
              readinessProbe:
                tcpSocket: {port: 2222}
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
