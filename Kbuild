obj-m := pmccount.o
pmccount-y := src/pmccount.o
