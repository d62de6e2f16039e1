"""Texts that have nothing to do with one another. How alike a model finds them is what mere chance looks like.

They are requests and notes such as a coding agent meets, and a few from everyday life.
"""

ENGLISH = (
    "Can you refactor this method so that it is easier to read?",
    "How do I open a socket in C?",
    "Why does the animation stutter when the window is resized?",
    "Add a button that prints the current page.",
    "What is a monad?",
    "Write a script that renames my photos.",
    "Please check whether this looks right.",
    "Update the copyright year in the footer.",
    "OK, do that next.",
    "Where did she spend her holidays last summer?",
    "The compiler warns about a shadowed name in lexer.c, so I renamed it.",
    "We use a ring buffer for the audio samples.",
    "The sensor firmware must fit in 64 KB of flash.",
    "Draw the histogram with a logarithmic axis.\nDone: I changed plot.py and the figure is in out/hist.png.",
    "The game freezes on the second level.\nThe path finder looped for ever on a closed room. It now gives up.",
    "Always keep the matrix in row-major order.",
    "for (int i = 0; i < n; i++) sum += values[i];",
    "The museum was founded in 1872 and holds a large collection of maps.",
    "I had a great time at the concert with my brother, thanks for asking!",
    "Bake the bread for forty minutes, until the crust is brown.",
)
CHINESE = (
    "帮我看看这样写有没有问题",
    "怎么在安卓里读取陀螺仪？",
    "为什么视频播放没有声音？",
    "给地图加一个比例尺",
    "什么是虚函数？",
    "写一个小工具合并几个 PDF",
    "把这部分逻辑简化一下",
    "把字体调大一点",
    "行，就这么办",
    "这座桥是哪一年建成的？",
    "着色器里的法线没有归一化，我已经改好了。",
    "我们用状态机来控制机械臂。",
    "蓝牙模块的波特率是 115200。",
    "实现一个倒计时\n已完成，代码在 timer.js 里，到零时会响铃。",
    "模型训练不收敛\n学习率太高了，调低之后损失正常下降。",
    "论文的参考文献一律按作者姓氏排序。",
    "先调用 init() 方法，再把结果传给回调函数。",
    "这种鸟分布在南方的山区，以昆虫和果实为食。",
    "周末我和朋友去爬山了，风景特别好！",
    "水烧开后放入面条，煮三分钟即可。",
)
