# Runs pmccount serve on each node that has the label pmccount=loaded. The node must load the module at boot.
apiVersion: v1
kind: Namespace
metadata:
  name: pmccount
  labels:
    # The stricter levels forbid hostPath volumes and CAP_PERFMON.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pmccount
  namespace: pmccount
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pmccount
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pmccount
    spec:
      nodeSelector:
        pmccount: loaded
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: pmccount
          # Push the image of build-image to your registry, and name it here.
          image: registry.example/pmccount:0.2.0
          # On a cluster with IPv6, listen on "[::]:9467".
          args: [serve, --listen, ":9467"]
          ports:
            - name: metrics
              containerPort: 9467
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 512Mi
          securityContext:
            # The control file is root's.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [PERFMON]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: control
              mountPath: /dev/pmccount
            - name: names
              mountPath: /var/log/containers
              readOnly: true
      volumes:
        # Only a privileged container can open a device that is a hostPath. This file works as the device does.
        - name: control
          hostPath:
            path: /sys/kernel/debug/pmccount/control
            type: File
        # This has only links, whose names are the containers'. The logs that they lead to are not mounted.
        - name: names
          hostPath:
            path: /var/log/containers
            type: Directory
---
# The metrics have no password, and they name every pod on the node. Only the namespace monitoring may ask.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pmccount
  namespace: pmccount
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pmccount
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
