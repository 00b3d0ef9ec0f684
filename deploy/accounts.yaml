# The example `accounts` as a service on Kubernetes. docs/deploying.md says how to create its two secrets. Push an image
# from deploy/Dockerfile with EXAMPLES=accounts, and name it in the two places below.
#
# The front has rank 0, which answers the clients, and supervises the job. WORKERS must equal the workers' replicas.
apiVersion: v1
kind: Service
metadata:
  name: accounts
spec:
  selector: {app: accounts, role: front}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: accounts-front
spec:
  replicas: 1
  # Two jobs on one store would fence each other's writes off.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: accounts, role: front}
  template:
    metadata:
      labels: {app: accounts, role: front}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: front
          image: ranktor-accounts
          command: [ranktor-launch]
          args:
            - accounts
            - --serve=0.0.0.0:8080
            - --store=postgres://accounts@accounts-database/accounts
            - --password-file=/run/secrets/database/password
            - --log-json
          env:
            - {name: WORKERS, value: "2"}
            - {name: WORKER_SET, value: accounts-worker}
            - {name: HAS_RANKS, value: "on"}
            - {name: SLOTS, value: "1"}
            - {name: WORKER_WAIT, value: "240"}
            # A worker that is replaced has another address, so after a loss the container starts again and finds it.
            - {name: RESTARTS, value: "0"}
            - {name: WORKER_TIMEOUT, value: "30"}
            - {name: OMPI_MCA_pml, value: ob1}
            - {name: OMPI_MCA_btl, value: "self,vader,tcp"}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # After the loss of a worker, the job takes up to WORKER_TIMEOUT to end before it starts again.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 9
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            limits: {cpu: 2, memory: 1Gi}
          volumeMounts:
            - {name: key, mountPath: /home/ranktor/.ssh}
            - {name: password, mountPath: /run/secrets/database}
      volumes:
        - {name: key, secret: {secretName: accounts-key, defaultMode: 0440}}
        - {name: password, secret: {secretName: accounts-database, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: accounts-worker
spec:
  clusterIP: None
  selector: {app: accounts, role: worker}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: accounts-worker
spec:
  replicas: 2
  serviceName: accounts-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: accounts, role: worker}
  template:
    metadata:
      labels: {app: accounts, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: ranktor-accounts
          command: [/usr/sbin/sshd, -D, -e]
          readinessProbe:
            tcpSocket: {port: 2222}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources:
            limits: {cpu: 1, memory: 1Gi}
          volumeMounts:
            - {name: key, mountPath: /home/ranktor/.ssh}
            - {name: password, mountPath: /run/secrets/database}
      volumes:
        - {name: key, secret: {secretName: accounts-key, defaultMode: 0440}}
        - {name: password, secret: {secretName: accounts-database, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: accounts-database
spec:
  selector: {app: accounts, role: database}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: accounts-database
spec:
  replicas: 1
  serviceName: accounts-database
  selector:
    matchLabels: {app: accounts, role: database}
  template:
    metadata:
      labels: {app: accounts, role: database}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {runAsUser: 999, runAsGroup: 999, fsGroup: 999, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: database
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: accounts}
            - {name: POSTGRES_PASSWORD_FILE, value: /run/secrets/database/password}
            - {name: PGDATA, value: /var/lib/postgresql/data/accounts}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=accounts]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: password, mountPath: /run/secrets/database}
      volumes:
        - {name: password, secret: {secretName: accounts-database, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# MPI's traffic is neither authenticated nor encrypted, so only the service's own pods may reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: accounts
spec:
  podSelector:
    matchLabels: {app: accounts}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: accounts}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: accounts-clients
spec:
  podSelector:
    matchLabels: {app: accounts, role: front}
  ingress:
    - ports:
        - {port: 8080}
