# MLflow caches environments by this file's text, so the versions are written out. They mirror pyproject.toml,
# with its dask extra, which the `scheduler` parameter needs.
name: mt-bench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - beautifulsoup4>=4.13
      - cloudpickle>=3
      - cvxpy>=1.9,<2
      - filelock>=3.16
      - gurobipy>=14,<15
      - highspy>=1.16,<2
      - jinja2>=3.1,<4
      - joblib>=1.4
      - lightgbm>=4.7,<5
      - llvmlite>=0.44
      - matplotlib>=3.10,<4
      - mlflow>=3.19,<4
      - narwhals>=2,<3
      - numba>=0.68,<1
      - numpy>=2.2,<3
      - onnx>=1.20,<2
      - onnxruntime>=1.24,<2
      - openpyxl>=3.1,<4
      - optuna>=5.1,<6
      - optuna-dashboard>=0.21,<1
      - pandas>=3,<4
      - plotly>=6,<8
      - pooch>=1.9,<2
      - psutil>=7
      - pyarrow>=20
      - pydantic>=2.10,<3
      - pyyaml>=6,<7
      - rdata>=1.1,<2
      - requests>=2.32
      - rich>=14
      - scikit-learn>=1.9,<2
      - scipy>=1.16,<2
      - tensorflow>=2.22,<2.23
      - tensorflow-lattice>=2.1.1,<2.2
      - tf-keras>=2.22,<2.23
      - threadpoolctl>=3.5
      - distributed>=2026.11
