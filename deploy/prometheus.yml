# Scrapes pmccount on a list of hosts, and in the pods of daemonset.yaml. Keep the part that you need.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: pmccount
    static_configs:
      - targets: ["127.0.0.1:9467"]

  # The labels namespace, pod and container are the workloads'. Don't add the exporter's own.
  - job_name: pmccount-kubernetes
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [pmccount]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # A node's series then go on when its pod is replaced.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
      - target_label: job
        replacement: pmccount
