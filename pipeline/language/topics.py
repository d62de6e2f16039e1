"""Everyday subjects of software work, each in English and Chinese and with the tools that it is done with.

A small embedder does not know that pnpm installs packages, or that 回滚 is a rollback. Words on one line count as one
more keyword that they all share. A word whose stem mostly means something else stays out.
"""

TOPICS = """
install, dependency, package manager, npm, pnpm, yarn, bun, pip, uv, poetry, conda, cargo, maven, 安装, 依赖, 包管理
build, compile, bundler, webpack, vite, esbuild, gradle, cmake, bazel, 构建, 编译, 打包
test, pytest, unittest, jest, vitest, mocha, junit, playwright, cypress, 测试, 单测
coverage, 覆盖率
flaky, intermittent, 偶尔, 偶发
lint, linter, formatter, code style, ruff, eslint, prettier, biome, flake8, clippy, gofmt, 格式化, 代码风格, 代码检查
indent, indentation, tabs spaces, 缩进, 制表符
type check, mypy, pyright, tsc, 类型检查
naming convention, camel case, snake case, 命名, 驼峰
docstring, documentation, docs, readme, 文档, 注释
deploy, release, ship, publish, 部署, 发布, 上线, 发版
rollback, roll back, revert, 回滚, 回退
staging, 预发, 测试环境
prod, production environment, production server, 生产环境, 线上
dev server, locally, localhost, 本地, 开发环境
ci, continuous integration, github actions, jenkins, 持续集成, 流水线
docker, dockerfile, podman, 容器, 镜像
kubernetes, k8s, kubectl, helm, cluster, 集群
commit, 提交
branch, rebase, 分支, 主干
push, 推送
pull request, merge request, pr, code review, approval, 合并请求, 审核, 评审
version, upgrade, 版本, 升级
database, db, sql, postgres, postgresql, mysql, sqlite, mongodb, 数据库
migration, schema, alembic, flyway, prisma, 迁移, 表结构
backup, restore, 备份, 恢复
cache, redis, memcached, 缓存
queue, kafka, rabbitmq, celery, 队列
cron, scheduled, 定时
api, endpoint, 接口
port, 端口
proxy, nginx, 代理
dns, domain name, 域名
certificate, tls, ssl, 证书
cors, cross origin, 跨域
timeout, 超时
retry, 重试
rate limit, throttle, 限流
login, logout, authentication, auth, oauth, jwt, sso, 登录, 登出, 认证, 鉴权
permission, 权限
secret, credential, password, api key, vault, 密钥, 密码, 凭证
signature, 签名, 验签
config, configuration, environment variable, env, 配置, 环境变量
feature flag, 功能开关, 灰度
logging, logger, structlog, loguru, log4j, winston, 日志
monitoring, alert, sentry, prometheus, grafana, 监控, 告警
slow, latency, faster, speed, 很慢, 太慢, 变慢, 性能, 延迟
oom, memory, heap, 内存
disk, 磁盘
crash, segfault, 崩溃, 闪退
concurrency, race condition, deadlock, 并发, 死锁, 竞态
duplicate, twice, idempotent, 重复, 幂等
encoding, utf, gbk, garbled, 编码, 乱码
time zone, timezone, utc, 时区
i18n, translation, 国际化, 多语言, 翻译
frontend, ui, react, vue, svelte, angular, 前端, 界面
backend, django, flask, fastapi, 后端
css, tailwind, sass, stylesheet, 样式
ios, iphone, android, mobile, 安卓, 手机, 移动端
upload, 上传
email, mail, smtp, 邮件
payment, money, currency, price, 支付, 金额, 价格
"""
